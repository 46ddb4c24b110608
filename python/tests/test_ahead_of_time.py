"""Objects and headers, used from C programs as their users would."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx_models import export_vision, network, one_node, parse

import dlc

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
MIB = 2**20

# Reads the inputs from standard input, writes the outputs, and reports its peak memory.
DRIVER = r"""
#define _POSIX_C_SOURCE 200809L
#include "net.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static float *buffer(size_t elements, int is_input) {
  float *data = malloc(elements * sizeof(float));
  if (is_input && fread(data, sizeof(float), elements, stdin) != elements)
    exit(2);
  return data;
}

int main(void) {
  void *workspace;
  char line[256];
  FILE *status;
  float *y = buffer(NET_Y_ELEMENTS, 0);
  if (posix_memalign(&workspace, 64, net_workspace_bytes(1)))
    return 3;
  memset(workspace, 0xff, net_workspace_bytes(1));
  SET_UP
  if (net_run(NULL, workspace, INPUTS, y) != DLC_OK)
    return 4;
  fwrite(y, sizeof(float), NET_Y_ELEMENTS, stdout);
  for (status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
    fputs(line, stderr);
  return 0;
}
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done


def compile_model(folder, model, *flags, name="net"):
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / f"{name}.onnx")
        model = folder / f"{name}.onnx"
    printed = run(
        *("dlc-compile", model, "--emit=obj", "-o", folder / f"{name}.o"),
        *("--memory-report=json", "--threads=1", *flags),
    )
    return json.loads(printed.stdout)


def run_c(folder, source, *objects, compiler=("cc", "-std=c99"), **options):
    (folder / "main.c").write_text(source)
    run(*compiler, *STRICT, "main.c", "-x", "none", *objects, "-o", "main", cwd=folder)
    return run(folder / "main", cwd=folder, **options)


def run_driver(folder, feeds, set_up=""):
    """The output, and the program's peak resident bytes."""
    for name in feeds:
        set_up += f"\n  float *{name} = buffer(NET_{name.upper()}_ELEMENTS, 1);"
    source = DRIVER.replace("SET_UP", set_up).replace("INPUTS", ", ".join(feeds))
    done = run_c(folder, source, "net.o", input=b"".join(x.tobytes() for x in feeds.values()))
    peak = 1024 * int(re.search(rb"VmHWM:\s*(\d+)", done.stdout + done.stderr)[1])
    return np.frombuffer(done.stdout, np.float32), peak


def symbols(path, *flags):
    return set(run("nm", "-j", *flags, path, text=True).stdout.split())


def product(rows="batch", scale=1.0):
    weights = np.float32(scale * np.random.default_rng(0).standard_normal((300, 70)))
    return network(f"(float[{rows},300] x) => (float[{rows},70] y)", "y = MatMul(x, w)", w=weights)


@pytest.mark.parametrize(
    "name", ["resnet50", "mobilenet_v2", pytest.param("vgg11", marks=pytest.mark.slow)]
)
def test_a_network_links_alone_and_takes_the_reported_memory(tmp_path, name):
    export_vision(name, tmp_path / "net.onnx")
    report = compile_model(tmp_path, tmp_path / "net.onnx")
    allowed = {"memcpy", "memmove", "memset", "memcmp", "getauxval", "_GLOBAL_OFFSET_TABLE_"}
    assert symbols(tmp_path / "net.o", "-u") <= allowed
    assert all(s.startswith("net_") for s in symbols(tmp_path / "net.o", "-g", "--defined-only"))
    assert report["code"] < 1e6
    assert name != "resnet50" or report["workspace"] <= 14 * MIB

    x = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    y, peak = run_driver(tmp_path, {"x": x})
    assert y.tobytes() == dlc.compile(tmp_path / "net.onnx", threads=3)(x).tobytes()
    assert abs(peak - report["total"]) <= 0.02 * report["total"] + 3 * MIB


@pytest.mark.parametrize("side", [40, pytest.param(192, marks=pytest.mark.slow)])
def test_a_huge_filter_sums_exactly_in_a_small_workspace(tmp_path, unchecked, side):
    cube = f"32,{side},{side},{side}"
    model = parse(
        f"g (float[2,{cube}] x, float[1,{cube}] w) => (float[2,1,1,1,1] y) {{ y = Conv(x, w) }}"
    )
    for target in ("aarch64-sve", "host"):
        report = compile_model(tmp_path, model, f"--target={target}")
        assert report["workspace"] < MIB
        assert report["code"] < 20_000
    shape = (32, side, side, side)
    x, w = np.ones((2, *shape), np.float32), np.ones((1, *shape), np.float32)
    y, peak = run_driver(tmp_path, {"x": x, "w": w})
    assert y.tolist() == [32 * side**3] * 2
    assert abs(peak - report["total"]) <= 0.02 * report["total"] + 3 * MIB

    random = np.random.default_rng(0)
    for array in (x, w):
        random.random(dtype=np.float32, out=array)
    exact = [np.einsum("cdhw,cdhw->", sample, w[0], dtype=np.float64) for sample in x]
    np.testing.assert_allclose(dlc.compile(model)(x, w).ravel(), exact, rtol=1e-6)


def test_a_wide_window_needs_no_im2col(tmp_path):
    model = parse(
        "g (float[1,1,134,284,284] x, float[1,1,25,25,25] w) => (float[1,1,110,260,260] y)"
        "{ y = Conv(x, w) }"
    )
    assert compile_model(tmp_path, model)["workspace"] < MIB


@pytest.mark.parametrize("channels", [8, 32])
def test_code_and_stack_do_not_grow_with_the_batch(tmp_path, channels):
    def report(batch):
        weights = np.random.default_rng(0).random((32, channels, 3, 3), np.float32)
        x = np.empty((batch, channels, 28, 28), np.float32)
        return compile_model(tmp_path, one_node("Conv", x, weights, pads=[1] * 4)[0])

    one, even, prime, larger_prime = map(report, (1, 256, 257, 4099))
    for other in (even, prime, larger_prime):
        assert other["weights"] == one["weights"]
        assert other["code"] < 1.5 * one["code"]
    assert even["stack"] < 1.5 * one["stack"]
    # A shorter last slice has its offsets and tasks worked out on the stack.
    assert larger_prime["stack"] < 1.1 * prime["stack"]


def test_sizes_share_their_weights_and_bad_calls_get_a_status(tmp_path):
    alone = compile_model(tmp_path, product(), "--dim", "batch=1")
    assert (
        compile_model(tmp_path, product(), "--dim", "batch=1,8,32")["weights"] == alone["weights"]
    )
    source = r"""
    #include "net.h"
    #include <assert.h>
    #include <string.h>
    static float x[32 * 300], one[70], many[32 * 70];
    static char space[1 << 16] __attribute__((aligned(64)));
    int main(void) {
      dlc_run_options unsized = {0};
      int i;
      for (i = 0; i < 32 * 300; ++i)
        x[i] = (float)(i % 17) / 7;
      assert(net_supported() && net_workspace_bytes(1) <= sizeof space);
      assert(net_run_shaped(NULL, space, 32, x, many) == DLC_OK);
      assert(net_run(NULL, space, x + 31 * 300, one) == DLC_OK);
      assert(one[0] != 0 && memcmp(one, many + 31 * 70, sizeof one) == 0);
      assert(net_run_shaped(NULL, space, 7, x, many) == DLC_UNSUPPORTED_SHAPE);
      assert(net_run(NULL, NULL, x, one) == DLC_BAD_WORKSPACE);
      assert(net_run(NULL, space + 4, x, one) == DLC_BAD_WORKSPACE);
      assert(net_run(NULL, space, NULL, one) == DLC_BAD_ARGUMENT);
      assert(net_run(&unsized, space, x, one) == DLC_BAD_ARGUMENT);
      assert(strstr(dlc_status_text(DLC_BAD_WORKSPACE), "aligned"));
      return 0;
    }"""
    run_c(tmp_path, source, "net.o")


def test_two_models_run_at_once_from_cpp(tmp_path):
    compile_model(tmp_path, product(5), name="first")
    compile_model(tmp_path, product(5, scale=2), name="second")
    source = r"""
    #include "first.h"
    #include "second.h"
    #include <cassert>
    #include <thread>
    #include <vector>
    int main() {
      std::vector<float> x(FIRST_X_ELEMENTS, 0.3f), y[4];
      std::vector<std::thread> threads;
      for (int i = 0; i < 4; ++i)
        threads.emplace_back([&, i] {
          alignas(64) char space[1 << 16];
          y[i].resize(SECOND_Y_ELEMENTS);
          for (int round = 0; round < 2000; ++round)
            assert(!(i % 2 ? second_run : first_run)(nullptr, space, x.data(), y[i].data()));
        });
      for (std::thread &thread : threads)
        thread.join();
      assert(y[0] == y[2] && y[1] == y[3]);
      for (int i = 0; i < FIRST_Y_ELEMENTS; ++i)
        assert(y[0][i] != 0 && y[1][i] == 2 * y[0][i]);
    }"""
    run_c(tmp_path, source, "first.o", "second.o", compiler=("c++", "-pthread", "-x", "c++"))


def test_the_callers_rounding_mode_changes_nothing_and_is_kept(tmp_path):
    compile_model(tmp_path, product(5))
    source = r"""
    #include "net.h"
    #include <assert.h>
    #include <fenv.h>
    #include <string.h>
    static float x[NET_X_ELEMENTS], near[NET_Y_ELEMENTS], up[NET_Y_ELEMENTS];
    static char space[1 << 16] __attribute__((aligned(64)));
    int main(void) {
      memset(x, 0x3d, sizeof x);
      assert(net_run(NULL, space, x, near) == DLC_OK);
      fesetround(FE_UPWARD);
      feclearexcept(FE_ALL_EXCEPT);
      assert(net_run(NULL, space, x, up) == DLC_OK);
      assert(fegetround() == FE_UPWARD && !fetestexcept(FE_ALL_EXCEPT));
      return memcmp(near, up, sizeof up) != 0;
    }"""
    run_c(tmp_path, source, "net.o", "-lm")


def test_names_stay_text_in_the_header(tmp_path):
    names = ["input:0", "a/b", "a-b", "a_b", "A_B", "0", "int", '*/"\\\n??/é', "%"]
    model = one_node("Sum", *[np.zeros(2, np.float32)] * len(names), fed=len(names))[0]
    model.graph.node[0].input[:] = names
    for tensor, name in zip(model.graph.input, names, strict=True):
        tensor.name = name
    compile_model(tmp_path, model)
    macros = re.findall(r"#define (NET_\w+_NAME) ", (tmp_path / "net.h").read_text())
    source = '#include "net.h"\n#include <stdio.h>\nint main(void) {'
    source += "".join(f'printf("%s|", {macro});' for macro in macros) + "return 0; }\n"
    assert run_c(tmp_path, source).stdout.decode().split("|")[:-2] == names


def test_a_side_file_is_mapped_and_checked(tmp_path):
    compile_model(tmp_path, product(5, scale=2), "--separate-weights", name="other")
    compile_model(tmp_path, product(5), "--separate-weights")
    x = np.random.default_rng(1).standard_normal((5, 300), np.float32)
    set_up = """
      if (net_run(NULL, workspace, y, y) != DLC_NO_WEIGHTS ||
          net_map_weights("missing.weights") != DLC_BAD_FILE ||
          net_map_weights("other.weights") != DLC_BAD_FILE || net_map_weights("net.weights"))
        return 5;"""
    y, _ = run_driver(tmp_path, {"x": x}, set_up)
    assert y.tobytes() == dlc.compile(product(5))(x).tobytes()


@pytest.mark.slow
def test_weights_above_two_gibibytes(tmp_path):
    depth, width = 24_000, 23_000
    w = np.memmap(tmp_path / "w.bin", np.float32, "w+", shape=(depth, width))
    w[:] = np.arange(width) % 251
    w[-1] += 1
    w.flush()
    model = parse(f"g (float[1,{depth}] x) => (float[1,{width}] y) {{ y = MatMul(x, w) }}")
    tensor = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=w.shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="w.bin")
    assert compile_model(tmp_path, model)["weights"] > 2**31
    set_up = 'if (net_map_weights("net.weights")) return 5;'
    y, _ = run_driver(tmp_path, {"x": np.ones(depth, np.float32)}, set_up)
    np.testing.assert_array_equal(y, np.arange(width) % 251 * depth + 1)


@pytest.mark.slow
def test_a_tensor_past_two_to_the_31_elements(unchecked):
    size = 2**31 + 37
    x = np.zeros(size, np.int8)
    x[-40:] = np.arange(40)
    y = dlc.compile(parse(f"g (int8[{size}] x) => (int8[{size}] y) {{ y = Add(x, x) }}"))(x)
    assert np.count_nonzero(y) == 39
    np.testing.assert_array_equal(y[-40:], 2 * np.arange(40))
