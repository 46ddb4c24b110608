"""The onnx package's cases, with every extent of their inputs turned into a range."""

import re
import zlib

import onnx
import onnx_cases
import pytest
from onnx import numpy_helper
from onnx_ranges import WIDE, assert_same_bits, at_fixed_shapes, over

from dlc._compiler import Compilation, hold
from dlc._errors import NeedsFixedSizes, SizesRefused

RUNNABLE = [name for name in onnx_cases.cases() if name not in onnx_cases.REFUSED]
#: An extent that these compute is 1 and is broadcast, which a requirement refuses.
COMPUTE_A_ONE = {
    "test_linear_attention_gated_delta_beta_scalar_expanded",
    "test_linear_attention_gated_per_head_decay_expanded",
}


def load(name):
    """Inputs that decide shapes become initializers."""
    folder = onnx_cases.cases()[name]
    model = onnx.load(folder / "model.onnx")
    signature = Compilation(hold(model), ["--bound=1024"]).inputs
    inputs = [each for each in signature if not each["has_default"]]
    feeds = {}
    for index, each in enumerate(inputs):
        tensor = onnx.load_tensor(folder / "test_data_set_0" / f"input_{index}.pb")
        tensor.name = each["name"]
        if each["decides_shapes"]:
            model.graph.initializer.append(tensor)
        else:
            feeds[tensor.name] = numpy_helper.to_array(tensor)
    return model, feeds


def check(name, shares_names):
    """Equal extents share a name, or else each has its own. A 1 stays, since it broadcasts."""
    model, feeds = load(name)
    expected = at_fixed_shapes(model, feeds)
    sizes = {}
    for value in model.graph.input:
        shape = feeds[value.name].shape if value.name in feeds else ()
        for dim, size in zip(value.type.tensor_type.shape.dim, shape, strict=False):
            if size != 1:
                dim.dim_param = f"n{size if shares_names else len(sizes)}"
                sizes[dim.dim_param] = size
    ranges = {
        dim: (min(size, int(shares_names)), max(size, WIDE[1])) for dim, size in sizes.items()
    }
    while True:
        try:
            return assert_same_bits(over(model, ranges)(feeds), expected)
        except SizesRefused as refusal:
            assert name in COMPUTE_A_ONE and "to equal" in str(refusal), refusal
            return None
        except NeedsFixedSizes as need:
            assert need.dims and all(ranges[dim] != sizes[dim] for dim in need.dims)
            op = re.search(r"node '.*' \((\w+)\): .* must be known at compile time", str(need))
            # The expansion of Attention divides one symbolic number of heads by another.
            is_expansion = re.fullmatch("test_attention.*_expanded", name)
            assert op and (f"`{op[1]}`" in documented_needs() or is_expansion), need
            ranges |= {dim: sizes[dim] for dim in need.dims}


def documented_needs():
    page = onnx_cases.PAGE.with_name("onnx.md").read_text()
    return page.partition("### What needs a fixed size")[2].partition("\n#")[0]


@pytest.mark.parametrize("name", RUNNABLE[::30])
def test_a_sampled_case_keeps_its_bits(name):
    check(name, shares_names=zlib.crc32(name.encode()) % 2 == 0)


@pytest.mark.slow
@pytest.mark.parametrize("shares_names", [False, True], ids=["own_names", "shared_names"])
@pytest.mark.parametrize("name", RUNNABLE)
def test_every_case_keeps_its_bits(name, shares_names):
    check(name, shares_names)
