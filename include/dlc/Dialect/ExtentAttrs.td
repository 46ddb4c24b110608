// Extents in attributes. Included by Dialect.td.

class Dlc_Attr<string name, string word> : AttrDef<Dlc_Dialect, name> {
  let mnemonic = word;
}

def Dlc_DimAttr : Dlc_Attr<"Dim", "dim"> {
  let summary = "A named dimension, whose size a run gives";
  let description = [{
    The size lies between `lowest` and `highest`, both included. It is the extent
    of an axis of some input, one of the `dlc.bounds` of `@main`, or what a
    `dlc.measure` or a `dlc.loop` gives. An *extent* is a number or an expression of
    dimensions with `+`, `-`, `*`, `min`, `max` and `floordiv`, which rounds
    down, takes no negative divisor, and gives 0 for a divisor of 0.

    ```mlir
    #batch = #dlc.dim<"batch", 1, 64>
    ```
  }];
  let parameters = (ins "::mlir::StringAttr":$name, "int64_t":$lowest,
                        "int64_t":$highest);
  let assemblyFormat = "`<` $name `,` $lowest `,` $highest `>`";
  let genVerifyDecl = 1;
}

def Dlc_ExtentAttr : Dlc_Attr<"Extent", "extent"> {
  let summary = "One extent";
  let description = [{ Ops print it without the `#dlc.extent`. }];
  let parameters = (ins "::dlc::Extent":$value);
  let assemblyFormat = "`<` custom<Expression>($value) `>`";
}

def Dlc_ExtentsAttr : Dlc_Attr<"Extents", "extents"> {
  let summary = "A list of extents, not all of them numbers";
  let description = [{
    A tensor with a `?` in its shape has its extents as its encoding.

    ```mlir
    tensor<?x?x64xf32, #dlc.extents<#batch, floordiv(#length + 1, 2), 64>>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"::dlc::Extent">:$values);
  let assemblyFormat = "`<` custom<Expressions>($values) `>`";
}

def Dlc_IndexMapAttr : Dlc_Attr<"IndexMap", "index_map"> {
  let summary = "A linear index map whose steps or offsets are not all numbers";
  let description = [{
    It stands where an `affine_map` does. Each axis has a list: the step of each
    loop, and then the offset. This reverses the rows of a matrix:

    ```mlir
    #dlc.index_map<<-1, 0, #rows - 1>, <0, 1, 0>>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"::dlc::ExtentsAttr">:$axes);
  let assemblyFormat = "`<` $axes `>`";
  let genVerifyDecl = 1;
}

def Dlc_RequirementAttr : Dlc_Attr<"Requirement", "not_negative"> {
  let summary = "A condition on the sizes of a run";
  let description = [{
    `@main` lists these as `dlc.requires`. A run whose sizes make `value`
    negative is refused with `message`.
  }];
  let parameters = (ins "::dlc::Extent":$value, "::mlir::StringAttr":$message);
  let assemblyFormat = "`<` custom<Expression>($value) `,` $message `>`";
}

def Dlc_Extent : Attr<CPred<"::llvm::isa<::dlc::ExtentAttr>($_self)">, "extent"> {
  let storageType = "::dlc::ExtentAttr";
  let returnType = "::dlc::Extent";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::dlc::ExtentAttr::get($_builder.getContext(), $0)";
}

// Where all is fixed, these are the builtin attributes of version 1.
def Dlc_Extents : Attr<
    CPred<"::llvm::isa<::mlir::DenseI64ArrayAttr, ::dlc::ExtentsAttr>($_self)">,
    "list of extents"> {
  let storageType = "::mlir::Attribute";
  let returnType = "::dlc::Shape";
  let convertFromStorage = "::dlc::extentsIn($_self)";
  let constBuilderCall = "::dlc::extentsAttr($_builder.getContext(), $0)";
}

def Dlc_IndexMap : Attr<
    CPred<"::llvm::isa<::mlir::AffineMapAttr, ::dlc::IndexMapAttr>($_self)">,
    "index map"> {
  let storageType = "::mlir::Attribute";
  let returnType = "::mlir::Attribute";
  let convertFromStorage = "$_self";
}

def Dlc_IndexMaps : TypedArrayAttrBase<Dlc_IndexMap, "list of index maps">;
