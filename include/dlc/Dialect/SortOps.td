// The pinned ops in which an element of the result depends on its whole row.
#ifndef DLC_SORT_OPS_TD
#define DLC_SORT_OPS_TD

include "dlc/Dialect/Combiner.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Dlc_ArgsortOp : Dlc_Op<"argsort", [Pure]> {
  let summary = "The positions of the least or the greatest keys, in order";
  let description = [{
    Each row along the last axis of `keys` is sorted, and the result holds the
    positions that its first elements came from. The result's last extent says
    how many; it is at most the row's length, which is below 2^31.

    Equal keys keep their order, with `descending` too. The zeros are equal, and
    so are all NaNs, which rank above infinity. False is below true, so bools in
    descending order give the positions of the true ones first.

    ```mlir
    %best = dlc.argsort descending %scores : tensor<8x1000xf32> -> tensor<8x5xi64>
    ```
  }];
  let arguments = (ins Dlc_TensorOf<[F32, F64, I1, I8, I16, I32, I64,
                                     UI8, UI16, UI32, UI64]>:$keys,
                       UnitAttr:$descending);
  let results = (outs Dlc_TensorOf<[I64]>:$result);
  let assemblyFormat = [{
    (`descending` $descending^)? $keys attr-dict `:` type($keys) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Dlc_PrefixOp : Dlc_Op<"prefix", [Pure, SameOperandsAndResultType]> {
  let summary = "Running sums, products or extremes along one axis";
  let description = [{
    Each element is joined with all those before it on `axis`, or with `reverse`
    all those after it.

    The axis is cut into groups of 32 elements, those into groups of 32 groups,
    and so on, counted from index 0 in either direction. A *chain* joins members
    of one group in the direction of travel, and a group's value is the chain of
    all its members. An element's result joins one chain for each group that it
    lies in, from the widest group to the narrowest. Each has the members that
    come before the element, and the last has the element too. A chain without
    members is left out, so a sum of -0 alone is -0.

    `max` and `min` are those of `dlc.accumulate`. Integers wrap around.
  }];
  let arguments = (ins Dlc_Combiner:$combiner, Dlc_CombinableTensor:$input,
                       I64Attr:$axis, UnitAttr:$reverse);
  let results = (outs Dlc_CombinableTensor:$result);
  let assemblyFormat = [{
    $combiner $input `axis` $axis (`reverse` $reverse^)? attr-dict `:` type($result)
  }];
  let extraClassDeclaration = [{ static constexpr int64_t kGroup = 32; }];
  let hasVerifier = 1;
}

def Dlc_SuppressOp : Dlc_Op<"suppress", [
    Pure, AllElementTypesMatch<["boxes", "threshold"]>]> {
  let summary = "The boxes that overlap no earlier box that was kept";
  let description = [{
    `boxes` is `[B, N, 4]`: the low ends of a box on two axes, and then the high
    ends. `candidates` is `[B, C, M]`, and each of its rows lists boxes of its
    batch entry. A number that is not in `[0, N)` is passed over. The result is
    `[B, C, K]`: the first `K` candidates that are kept, and -1 for the rest.

    A candidate is dropped if, for some box that its row has kept, both sides of
    their intersection are positive and `common / ((a + b) - common)` is above
    the scalar `threshold`. `a`, `b` and `common` are the areas of the boxes and
    of the intersection, each a product of two differences. Each step rounds.
  }];
  let arguments = (ins Dlc_TensorOf<[F32, F64]>:$boxes,
                       Dlc_TensorOf<[I64]>:$candidates,
                       0DTensorOf<[F32, F64]>:$threshold);
  let results = (outs Dlc_TensorOf<[I64]>:$result);
  let assemblyFormat = [{
    $boxes `[` $candidates `]` `above` $threshold attr-dict
    `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

#endif // DLC_SORT_OPS_TD
