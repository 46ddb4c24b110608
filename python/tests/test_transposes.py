"""Kernels that read across memory: transposing maps, and the gradients of weights."""

import numpy as np
import pytest
from cases import mlir_type, normal


def kind(*shape, dtype=np.float32):
    return mlir_type(shape, np.dtype(dtype))


@pytest.mark.every_target
def test_a_map_turns_blocks_with_ragged_edges(run_everywhere):
    cases = [
        ((70, 37), (1, 0), np.float32),
        ((129, 4, 5), (2, 1, 0), np.float32),
        ((3, 50, 3, 3), (3, 2, 0, 1), np.float32),
        ((9, 16, 18), (0, 2, 1), np.int32),
        ((33, 35), (1, 0), np.float64),
    ]
    feeds, arguments, results, lines = [], [], {}, []
    for i, (shape, order, dtype) in enumerate(cases):
        feeds.append(x := np.arange(np.prod(shape), dtype=dtype).reshape(shape))
        before, after = (kind(*each.shape, dtype=dtype) for each in (x, x.transpose(order)))
        mirror = f"starts {[0] * (x.ndim - 1) + [shape[-1] - 1]} sizes {list(shape)}"
        arguments.append(f"%x{i}: {before}")
        lines.append(f"""%t{i} = dlc.transpose %x{i} {list(order)} : {before} -> {after}
            %m{i} = dlc.slice %x{i} {mirror} steps {[1] * (x.ndim - 1) + [-1]}
                : {before} -> {before}
            %u{i} = dlc.transpose %m{i} {list(order)} : {before} -> {after}
            %d{i} = dlc.sub %u{i}, %t{i} : ({after}, {after}) -> {after}""")
        results |= {f"%t{i}": after, f"%d{i}": after}
    types = ", ".join(results.values())
    text = f"""func.func @main({", ".join(arguments)}) -> ({types}) {{
        {chr(10).join(lines)}
        return {", ".join(results)} : {types}
    }}"""
    outputs = iter(run_everywhere(text, {f"input{i}": x for i, x in enumerate(feeds)}).values())
    for x, (_, order, _) in zip(feeds, cases, strict=True):
        assert np.array_equal(next(outputs), x.transpose(order))
        assert np.array_equal(next(outputs), (x[..., ::-1] - x).transpose(order))


@pytest.mark.parametrize(("rows", "columns"), [(70, 131), (260, 257), (131, 64)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_gradient_of_a_weight_joins_its_velocity(rows, columns, is_transposed, run_everywhere):
    a, b = normal([2, 17, rows], np.float32), normal([2, 17, columns], np.float32)
    product = np.einsum("sti,stj->ij", a[:, ::-1].astype(float), b)
    product = product.T if is_transposed else product
    velocity, result = normal(product.shape, np.float32), kind(*product.shape)
    text = f"""func.func @main(%a: {kind(*a.shape)}, %b: {kind(*b.shape)}, %v: {result})
        -> {result} {{
      %g = dlc.contract %a, %b loops [{rows}, {columns}] over [2, 17]
          reads [affine_map<(i, j, s, t) -> (s, 16 - t, i)>, affine_map<(i, j, s, t) -> (s, t, j)>]
          writes affine_map<(i, j) -> ({"j, i" if is_transposed else "i, j"})>
          order <block = [1, 17], fan_in = 2> : ({kind(*a.shape)}, {kind(*b.shape)}) -> {result}
      %y = dlc.add %g, %v : ({result}, {result}) -> {result}
      return %y : {result}
    }}"""
    (y,) = run_everywhere(text, {"input0": a, "input1": b, "input2": velocity}).values()
    np.testing.assert_allclose(y, product + velocity, atol=2e-5)
