"""One compile of an ONNX model over ranges, held to a compile at each shape.

`dlc.compile` would quietly compile for a shape that the ranges refuse, so this goes below it.
"""

import numpy as np
import pytest
from cases import bits
from onnx_models import run_onnxruntime

import dlc
from dlc._compiler import Compilation, hold
from dlc._errors import SizesRefused
from dlc._program import Program, open_session

#: What Python gives every dimension, and the same from 0.
WIDE, FROM_ZERO = (1, 65536), (0, 65536)


def _program(model, flags, target):
    if hasattr(model, "graph") and any(node.op_type == "Loop" for node in model.graph.node):
        flags = [*flags, "--bound=1024"]
    return Program(open_session(1), Compilation(hold(model), [f"--target={target}", *flags]))


def over(model, ranges, target="reference"):
    """A function from feeds to outputs. `ranges` has a size or both ends for each dimension."""
    flags = [
        f"--dim={name}=" + ("{}..{}".format(*ends) if isinstance(ends, tuple) else str(ends))
        for name, ends in ranges.items()
    ]
    program = _program(model, flags, target)
    return lambda feeds: program.run(feeds, 0, 0)


def at_fixed_shapes(model, feeds, target="reference"):
    flags = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in feeds.items()]
    return _program(model, flags, target).run(feeds, 0, 0)


def assert_same_bits(got, expected, note=""):
    assert [x.shape for x in got] == [x.shape for x in expected], note
    assert list(map(bits, got)) == list(map(bits, expected)), note


def check(model, ranges, feed_sets, target="reference", onnxruntime=True):
    """Returns how many sets ran. The ranges must refuse the others, as their own compile does."""
    ranged, count = over(model, ranges, target), 0
    for feeds in feed_sets:
        shapes = str({name: x.shape for name, x in feeds.items()})
        try:
            expected = at_fixed_shapes(model, feeds, target)
        except dlc.Error as error:
            assert "node '" in str(error)
            with pytest.raises(SizesRefused, match="node '"):
                ranged(feeds)
            continue
        got = ranged(feeds)
        assert_same_bits(got, expected, shapes)
        count += 1
        # ONNX Runtime refuses many empty tensors.
        if onnxruntime and all(x.size for x in [*feeds.values(), *got]):
            for ours, theirs in zip(got, run_onnxruntime(model, feeds), strict=True):
                scale = max(1, np.abs(theirs.astype(np.float64)).max())
                assert ours.shape == theirs.shape, shapes
                np.testing.assert_allclose(ours, theirs, 1e-4, 2e-5 * scale, err_msg=shapes)
    return count


def check_compiled(model, ranges, feed_sets):
    """Compiled code over the ranges has the reference's bits at each shape. Returns its results."""
    ranged = over(model, ranges, "host")
    results = [ranged(feeds) for feeds in feed_sets]
    for feeds, got in zip(feed_sets, results, strict=True):
        assert_same_bits(got, at_fixed_shapes(model, feeds))
    return results


def feeds_at(model, sizes, random):
    """Normal floats, and integers from 0 to 2."""
    feeds = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        is_float = tensor.elem_type == 1
        feeds[value.name] = np.asarray(
            random.standard_normal(shape, np.float32)
            if is_float
            else random.integers(3, size=shape)
        )
    return feeds


def dims_of(model):
    shapes = (value.type.tensor_type.shape for value in model.graph.input)
    return sorted({dim.dim_param for shape in shapes for dim in shape.dim} - {""})
