"""Objects that take ranges of sizes, used from C."""

import json
import re
from pathlib import Path

import pytest
from onnx_models import save
from programs import BUILD, ROOT, output_of
from ranged_models import RANGES, windows, winograd

MIB = 2**20
RUNTIME = [f"-I{ROOT}/include", next(BUILD.glob("lib/**/libdlc_runtime.a")), "-pthread"]

# Runs through the loader at the side that it is given, and prints its status.
PEAK = r"""
#include <assert.h>
#include <dlc/Runtime/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  dlc_context_options options = {.size = sizeof options, .threads = 1};
  dlc_context *context;
  dlc_model *model;
  const dlc_sized_variant *sized;
  dlc_buffer x, y;
  int64_t side = atoi(argv[1]);
  assert(!dlc_context_create(&options, &context));
  assert(!dlc_model_load(context, "net.so", NULL, &model));
  assert(!dlc_model_describe_shaped(model, context, &side, &sized));
  assert(!dlc_buffer_create(&sized->variant.tensors[0], &x));
  assert(!dlc_buffer_create(&sized->variant.tensors[1], &y));
  memset(x.data, 1, sized->variant.tensors[0].bytes);
  assert(!dlc_model_run(model, context, &x, &y));
  char line[256];
  for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
    fputs(line, stdout);
}
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_header_and_the_loader_take_ranges(tmp_path):
    save(windows(), tmp_path / "net.onnx")
    for flags in (["-o", "net.o"], ["-o", "cpu.so"], ["-o", "gpu.so", "--target=sm_80"]):
        output_of("dlc-compile", "net.onnx", *RANGES, *flags)
    source = Path(__file__).with_name("ranged_program.c")
    output_of("cc", "-std=c11", "-Wall", "-Werror", "-I.", source, "net.o", *RUNTIME, "-o", "main")
    output_of("./main")
    output_of("./main", "cpu.so", "gpu.so")


def test_a_run_takes_the_memory_reported_for_its_size(tmp_path):
    save(winograd(256), tmp_path / "net.onnx")
    Path("main.c").write_text(PEAK)
    output_of("cc", "main.c", *RUNTIME, "-o", "main")
    compile = ["dlc-compile", "net.onnx", "--dim=side=1..160", "--threads=1"]
    compile += ["--memory-report=json"]
    whole = json.loads(output_of(*compile, "-o", "whole.so"))
    # Linux caches a file in pieces as large as its writes, up to 2 MiB, and maps a piece whole.
    # That would count parts of the forms which lie beside those that are read.
    output_of("dd", "if=whole.so", "of=net.so", "bs=4096")
    for side in (1, 160):
        report = json.loads(output_of(*compile, f"--at=side={side}"))
        peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", output_of("./main", side))[1])
        assert abs(peak - report["total"]) <= 0.02 * report["total"] + 3 * MIB
        assert report["weights"] < whole["weights"] - 4 * MIB
