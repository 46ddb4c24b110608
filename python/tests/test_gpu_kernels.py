"""GPU kernels: their bits through the stand-in driver, and their code through NVIDIA's tools."""

import ctypes
import re
import subprocess

import cuda_driver
import kernel_report
import numpy as np
import pytest
from cases import bits, normal
from gpu_graphs import export, gemm, tiled_graph

import dlc

TARGETS = pytest.mark.parametrize("target", ["sm_80", "sm_90"])
slow = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def output_of(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def nvidia_tool(name):
    return kernel_report.nvidia_tool(name) or pytest.skip(f"needs {name}")


def write(folder, text):
    (folder / "graph.mlir").write_text(text)
    return folder / "graph.mlir"


def ptx_of(model, target):
    return output_of("dlc-compile", model, f"--target={target}", "--emit=ptx", "-o", "-")


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=slow) for n in range(12, 300))]
)
def test_tiles_in_any_order_and_layout(tmp_path, seed):
    text, feeds = tiled_graph(seed)
    path = write(tmp_path, text)
    expected = dlc.compile(path, "reference")(*feeds.values())
    assert bits(dlc.compile(path, "sm_80")(*feeds.values())) == bits(expected)


@pytest.mark.parametrize("depth", [21, 32])
@pytest.mark.parametrize(
    ("tile", "threads"),
    [("128x128", 256), ("32x32", 64), ("16x32", 32)]
    + [(tile, 128) for tile in ("128x64", "64x64", "128x32", "64x32")],
)
def test_each_tile(tmp_path, tile, threads, depth):
    path, target = write(tmp_path, gemm(150, depth, 140)), f"sm_80@{tile}"
    assert f".reqntid {threads}" in ptx_of(path, target)
    a, b = normal([150, depth], np.float32), normal([depth, 140], np.float32)
    assert bits(dlc.compile(path, target)(a, b)) == bits(dlc.compile(path)(a, b))


@pytest.mark.parametrize(("tile", "complaint"), [("48x48", "128x128, "), ("big", "as in sm_80@")])
def test_an_unknown_tile_is_refused(tmp_path, tile, complaint):
    with pytest.raises(dlc.Error, match=complaint):
        dlc.compile(write(tmp_path, gemm(32, 32, 32)), f"sm_80@{tile}")


def test_a_small_resnet_has_the_reference_bits(tmp_path):
    from peers import resnet, varied

    x = normal([1, 3, 32, 32], np.float32)
    path = export(varied(resnet((1, 1), 32)), x.shape, tmp_path)
    expected = dlc.compile(path, "reference")(x)
    assert len(np.unique(expected)) > 900
    for target in ("sm_80", "sm_90"):
        assert bits(dlc.compile(path, target)(x)) == bits(expected)


def test_check_reads_each_op_from_the_device(tmp_path):
    path = write(tmp_path, tiled_graph(0)[0])
    printed = output_of("dlc-run", path, "--random-inputs", "--target=sm_80", "--check")
    assert re.search(r"check passed.* [1-9]\d* ops", printed)


@pytest.mark.parametrize(
    ("pattern", "replacement", "occurrence", "complaint"),
    [
        (b"bar.sync", b"//r.sync", 0, "a race"),
        (b"bar.sync", b"//r.sync", 1, "a race"),
        (b"add.rn.f32", b"add.f32   ", 0, "no instruction add.f32"),
        (b".reqntid 64", b".reqntid 32", 0, "cuGraphAddKernelNode failed"),
    ],
)
def test_the_stand_in_notices_damaged_code(tmp_path, pattern, replacement, occurrence, complaint):
    model = tmp_path / "model.so"
    output_of("dlc-compile", write(tmp_path, gemm(32, 64, 32)), "--target=sm_80@32x32", "-o", model)
    output_of("dlc-run", model, "--random-inputs")
    code = model.read_bytes()
    at = [match.start() for match in re.finditer(re.escape(pattern), code)][occurrence]
    model.write_bytes(code[:at] + replacement + code[at + len(pattern) :])
    done = run("dlc-run", model, "--random-inputs")
    assert done.returncode == 1
    assert complaint in done.stderr


def test_the_stand_in_shuffles():
    ptx = b""".target sm_80\n.entry k(.param .u64 k_param_0)\n{
        ld.param.b64 %out, [k_param_0]; mov.u32 %t, %tid.x;
        shfl.sync.bfly.b32 %a, %t, 5, 31, -1; shfl.sync.down.b32 %b, %a, 1, 31, -1;
        mad.wide.u32 %p, %t, 4, %out; st.global.b32 [%p], %b; ret;\n}\n"""
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    with cuda_driver.Gpu() as gpu:
        out = gpu.tensor(np.zeros(64, np.int32))
        gpu.call("cuModuleLoadDataEx", ctypes.byref(module), ptx, 0, None, None)
        gpu.call("cuModuleGetFunction", ctypes.byref(kernel), module, b"k")
        arguments = ctypes.pointer(ctypes.pointer(ctypes.c_uint64(out.address)))
        gpu.call("cuLaunchKernel", kernel, 1, 1, 1, 64, 1, 1, 0, None, arguments, None)
        assert out.read().tolist() == [(t + (t % 32 < 31)) ^ 5 for t in range(64)]
        gpu.call("cuModuleUnload", module)


def assemble(ptx, target, folder):
    """Checks the PTX, and what ptxas says of it. Returns the binary's path."""
    opcodes = set(re.findall(r"^\t(?:@\S+ )?([a-z]\S*)", ptx, re.M))
    assert "fma.rn.f32" in opcodes
    rounds = r"(add|sub|mul|mad|fma|div|rcp|sqrt)\.(?!rn\.).*f\d\d"
    forbidden = rf"{rounds}|.*\.(approx|full|ftz|tf32)\b.*|(atom|red|call|mma|wmma)\b.*"
    assert [opcode for opcode in opcodes if re.fullmatch(forbidden, opcode)] == []
    source, binary = folder / "model.ptx", folder / "model.cubin"
    source.write_text(ptx)
    report = output_of(nvidia_tool("ptxas"), "-v", f"-arch={target}", source, "-o", binary)
    clean = report.count(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads")
    registers = max(map(int, re.findall(r"Used (\d+) registers", report)))
    print(f"\n{target}: {clean} kernels without spills, at most {registers} registers")
    assert clean == ptx.count(".entry"), report
    return binary


@TARGETS
def test_the_gemm_loop_is_mostly_ffma(tmp_path, target):
    binary = assemble(ptx_of(write(tmp_path, gemm(4096, 4096, 4096)), target), target, tmp_path)
    sass = output_of(nvidia_tool("nvdisasm"), "-c", binary)
    loops = re.finditer(r"^(\.L_x_\d+):(?=(.*?BRA[^\n]*\(\1\)))", sass, re.M | re.S)
    main = min((loop[2] for loop in loops if "FFMA" in loop[2]), key=len)
    share = main.count("FFMA") / len(re.findall(r"/\*[0-9a-f]{4,}\*/", main))
    print(f"{target}: {share:.1%} of the main loop is FFMA")
    assert share >= 0.8
    assert set(re.findall(r"\b(?:LDG|LDS)\S*\.(\d+)\b", main)) == {"128"}
    assert "LDGSTS" in main


@slow
@TARGETS
@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2"])
def test_a_network_assembles_without_spills(tmp_path, name, batch, target):
    import torchvision

    path = export(torchvision.models.get_model(name).eval(), [batch, 3, 224, 224], tmp_path)
    assemble(ptx_of(path, target), target, tmp_path)


@slow
@pytest.mark.parametrize("weights", [None, "int8", "int4"])
def test_a_language_model_assembles_without_spills(tmp_path, monkeypatch, weights):
    import language_models

    sizes = {"hidden_size": 576, "intermediate_size": 1536, "vocab_size": 4096}
    model = language_models.decoder(**sizes, num_attention_heads=9, num_key_value_heads=3)
    compiled, plain_open = [], dlc._compiler.Compilation.open
    monkeypatch.setattr(
        dlc._compiler.Compilation,
        "open",
        lambda *given: compiled.append(given[0]) or plain_open(*given),
    )
    dlc.LanguageModel(language_models.saved(model, tmp_path), weights, target="sm_90")
    # For many tokens, and for one.
    many, one, *_ = compiled
    for each in (many, one):
        with dlc._compiler.as_file(each._source) as path:
            assemble(
                output_of("dlc-compile", path, *each._flags, "--emit=ptx", "-o", "-"),
                "sm_90",
                tmp_path,
            )
