"""Models at the documented limits: large strides and kernels, and ops with many operands."""

import numpy as np
import oracle
import pytest
from cases import WIDE, Case, efforts, for_random_graphs, graph_of, normal
from hypothesis import strategies as st
from programs import ROOT, output_of, refusal

import dlc

SUM_ULPS = 4
MAX_PHASES = 4096
MAX_GPU_TENSORS = 512


def transposed(kernel, strides, extents, channels=4, constants=(1,)):
    rank = len(kernel)
    window = oracle.Window(kernel, strides, [1] * rank, [0] * rank, [0] * rank)
    x, w = normal([1, channels, *extents], "f"), normal([channels, 2, *kernel], "f", 1)
    expected = oracle.conv_transpose(x.astype(WIDE), w.astype(WIDE), window, 1)
    scale = oracle.conv_transpose(abs(x), abs(w), window, 1)
    text = f"%y = dlc.conv_transpose $a, $b {window} : $sig"
    return Case(text, [x, w], expected, SUM_ULPS, scale, constants=constants)


@pytest.mark.parametrize(
    ("kernel", "strides", "extents"),
    [
        ([32, 32], [16, 16], [6, 6]),
        ([18, 18], [9, 9], [6, 6]),
        ([5, 4, 3], [4, 5, 4], [2, 3, 2]),
        ([MAX_PHASES + 5], [MAX_PHASES], [2]),
    ],
)
def test_a_transposed_convolution_with_many_phases(check, kernel, strides, extents):
    check([transposed(kernel, strides, extents)])


@st.composite
def large_transposed_windows(draw):
    rank = draw(st.integers(1, 3))
    most = round(MAX_PHASES ** (1 / rank))
    strides = [draw(st.integers(1, min(most, 24)) | st.just(most)) for _ in range(rank)]
    kernel = [draw(st.integers(1, 2 * stride + 1)) for stride in strides]
    return transposed(kernel, strides, [draw(st.integers(1, 3)) for _ in range(rank)], 2)


@st.composite
def large_windows(draw):
    """A stride, a dilation and a kernel up to their limits, one at a time."""
    sizes = [draw(st.integers(1, 3)) for _ in range(3)]
    sizes[draw(st.integers(0, 2))] = draw(st.sampled_from([65, 1025, 4097, 70_000, 2**20]))
    window = oracle.Window(*([size] for size in sizes), [draw(st.integers(0, 2))], [0])
    x = normal([1, 2, int(window.spans[0]) + sizes[1]], "f")
    w = normal([1, 2, sizes[0]], "f", 1)
    padded = np.pad(x, [(0, 0), (0, 0), (window.before[0], 0)]).astype(WIDE)
    taps = np.lib.stride_tricks.sliding_window_view(padded, window.spans[0], 2)
    terms = taps[:, :, :: sizes[1], :: sizes[2]] * w[:, :, None]
    expected, scale = (each.sum((1, 3))[:, None] for each in (terms, abs(terms)))
    return Case(f"%y = dlc.conv $a, $b {window} : $sig", [x, w], expected, SUM_ULPS, scale)


@efforts
@pytest.mark.parametrize("windows", [large_transposed_windows, large_windows])
def test_windows_up_to_the_limits(check, windows, graphs):
    for_random_graphs(windows(), check, graphs, cases_each=1)


def wide_map(count):
    """A pinned op that takes `count` tensors, which no pass can split, and its feeds."""
    tensor, same = "tensor<5xi32>", "affine_map<(i) -> (i)>"
    numbers = range(count)
    arguments = ", ".join(f'%x{i}: {tensor} {{dlc.name = "x{i}"}}' for i in numbers)
    sums = "\n".join(f"%s{i} = arith.addi %s{i - 1}, %v{i} : i32" for i in numbers[1:])
    text = f"""func.func @main({arguments}) -> {tensor} {{
      %y = dlc.map({", ".join(f"%x{i}" for i in numbers)}) loops [5]
          reads [{", ".join([same] * count)}] writes {same} {{
      ^bb0(%s0: i32, {", ".join(f"%v{i}: i32" for i in numbers[1:])}):
        {sums}
        dlc.yield %s{count - 1} : i32
      }} : ({", ".join([tensor] * count)}) -> {tensor}
      return %y : {tensor}
    }}"""
    return text, {f"x{i}": np.arange(5, dtype="i4") * i for i in numbers}


@pytest.mark.every_target
@pytest.mark.parametrize("count", [64, MAX_GPU_TENSORS - 1])
def test_an_op_with_many_operands(run_everywhere, count):
    text, feeds = wide_map(count)
    (y,) = run_everywhere(text, feeds).values()
    assert y.tolist() == sum(feeds.values()).tolist()


def test_only_a_gpu_limits_the_operands(tmp_path):
    text, feeds = wide_map(MAX_GPU_TENSORS)
    path = tmp_path / "wide.mlir"
    path.write_text(text)
    assert dlc.compile(path)(*feeds.values()).tolist() == sum(feeds.values()).tolist()
    message = refusal("dlc-compile", path, "--target=sm_80", "-o", tmp_path / "wide.o")
    assert "takes 513 tensors; the limit on a GPU is 512" in message


@pytest.mark.parametrize(
    "text",
    [wide_map(300)[0], graph_of([transposed([18, 18], [9, 9], [6, 6])])[0]],
    ids=["operands", "phases"],
)
def test_the_entry_code_under_the_address_sanitizer(tmp_path, text):
    """The sanitizer instruments the model's own LLVM IR: its entry, tables and kernels."""
    graph, code = tmp_path / "net.mlir", tmp_path / "net.ll"
    graph.write_text(text)
    output_of("dlc-compile", graph, "--separate-weights", "-o", tmp_path / "net.so")
    output_of("dlc-compile", graph, "--separate-weights", "-o", code)
    marked = code.read_text().replace("\nattributes #", "\n\0").split("\0")
    code.write_text(
        marked[0]
        + "".join("attributes #" + a.replace("{", "{ sanitize_address", 1) for a in marked[1:])
    )
    program = tmp_path / "run"
    sources = [ROOT / "python" / "tests" / "run_exactly.c", code]
    output_of("clang-22", "-fsanitize=address", f"-I{ROOT / 'include'}", *sources, "-o", program)
    assert output_of(program, tmp_path / "net.weights") == "success\n"
