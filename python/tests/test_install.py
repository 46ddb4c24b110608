"""An installation, as a project outside the tree meets it."""

import platform
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from flow_graphs import IDLE, REPEAT
from language_files import SMOLLM
from numpy.testing import assert_array_equal
from onnx_models import dense, save
from programs import BUILD, DEMO, ROOT, digests, output_of
from ranged_models import windows

import dlc


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and moved to another, with the libraries that a wheel adds."""
    folder = tmp_path_factory.mktemp("install")
    for component in ("Unspecified", "wheel"):
        output_of(
            "cmake", "--install", BUILD, "--prefix", folder / "first", "--component", component
        )
    yield (folder / "first").rename(folder / "moved here")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def scores():
    return dlc.compile(DEMO)((np.arange(3 * 64 * 64, dtype="f") % 17 / 16).reshape(1, 3, 64, 64))[0]


def check_example(folder, scores, configure, launcher=()):
    shutil.copytree(ROOT / "examples", folder / "source")
    warnings = "-DCMAKE_C_FLAGS=-Wall -Wpedantic -Werror"
    output_of("cmake", "-GNinja", "-S", folder / "source" / "c", "-B", folder, warnings, *configure)
    output_of("cmake", "--build", folder)
    for program in ("with_pool", "with_own_threads"):
        printed = output_of(*launcher, folder / program)
        assert_array_equal(np.array(printed.split(), np.float32), scores)


def check_needs_only_libc(prefix):
    for tool in ("dlc-compile", "dlc-opt", "dlc-run"):
        loaded = dict(re.findall(r"(\S+) => (.*) \(", output_of("ldd", prefix / "bin" / tool)))
        outside = {name for name, path in loaded.items() if not path.startswith(str(prefix))}
        assert any("LLVM" in name for name in loaded)
        assert {
            name for name in outside if not re.match(r"lib(c|m|dl|rt|pthread)\.", name)
        } == set()


def test_the_c_example_builds_against_it(prefix, scores, tmp_path):
    check_example(tmp_path, scores, [f"-DCMAKE_PREFIX_PATH={prefix}"])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 hosts cross-compile")
def test_the_c_example_cross_compiles(prefix, scores, tmp_path):
    configure = [
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",
    ]
    check_example(tmp_path, scores, configure, ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"])


def test_a_model_joins_an_existing_target_and_is_rebuilt(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.20)
        project(app C)
        find_package(dlc 0.1 REQUIRED)
        add_executable(app main.c)
        dlc_add_model(app MODEL layer.ONNX DIMS batch=3,4 OPTIONS --conv-algorithm=direct)""")
    (tmp_path / "main.c").write_text("""
        #include "layer.h"
        #include <stdio.h>
        int main(void) { printf("%d %d", LAYER_Y_ELEMENTS, !!layer_supported()); }""")
    output_of(
        "cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    for width in (5, 7):
        save(dense(weights=np.ones((4, width), np.float32)), tmp_path / "layer.ONNX")
        output_of("cmake", "--build", tmp_path / "b")
        assert output_of(tmp_path / "b" / "app") == f"{3 * width} 1"


def test_cmake_takes_ranges(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(app C)
        find_package(dlc REQUIRED)
        dlc_add_model(net MODEL net.onnx DIMS batch=1..4 length=1..50)
        add_executable(app "{ROOT}/python/tests/ranged_program.c")
        target_link_libraries(app PRIVATE net dlc::runtime)""")
    save(windows(), tmp_path / "net.onnx")
    output_of(
        "cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    output_of("cmake", "--build", tmp_path / "b")
    output_of(tmp_path / "b" / "app")


def test_cmake_takes_bounds(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(app C)
        find_package(dlc REQUIRED)
        add_executable(app "{ROOT}/python/tests/flow_program.c")
        dlc_add_model(app MODEL net.mlir DIMS width=3 BOUNDS repeat=100)
        dlc_add_model(app MODEL idle.mlir)""")
    (tmp_path / "net.mlir").write_text(REPEAT)
    (tmp_path / "idle.mlir").write_text(IDLE)
    output_of(
        "cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={prefix}"
    )
    output_of("cmake", "--build", tmp_path / "b")
    output_of(tmp_path / "b" / "app")


def test_its_tools_need_nothing_but_libc(prefix):
    check_needs_only_libc(prefix)
    arguments = [DEMO, "--random-inputs"]
    fresh = {"PATH": "", "DLC_CACHE_DIR": prefix / "cache"}
    installed = output_of(prefix / "bin" / "dlc-run", *arguments, env=fresh)
    assert digests(installed) == digests(output_of("dlc-run", *arguments))


def test_the_runtime_is_small_and_exports_only_its_own_names(prefix, tmp_path):
    library = prefix / "lib" / "libdlc_runtime.so"
    declared = re.findall(
        r"\b(dlc_\w+)\((?!context\))", (prefix / "include/dlc/Runtime/runtime.h").read_text()
    )
    assert set(output_of("nm", "-D", "--defined-only", "-j", library).split()) == set(declared)
    assert not re.search(r"stdc\+\+|LLVM", output_of("ldd", library))
    output_of("strip", library, "-o", tmp_path / "stripped.so")
    assert (tmp_path / "stripped.so").stat().st_size < 200_000


@pytest.mark.slow
def test_pip_builds_a_wheel_that_stands_alone(scores, tmp_path):
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    tools = tmp_path / "venv" / "bin"
    output_of(tools / "pip", "install", f"dlc[lm] @ git+{ROOT.as_uri()}", env={"PYTHONPATH": ""})
    alone = {"PATH": "", "PYTHONPATH": "", "DLC_CACHE_DIR": tmp_path / "cache"}
    script = f"import dlc; dlc.compile({str(DEMO)!r}); print(dlc.__path__[0])"
    package = Path(output_of(tools / "python", "-c", script, env=alone).strip())
    assert (package / "py.typed").exists()
    check_needs_only_libc(package)
    assert "check passed" in output_of(
        tools / "dlc-run", DEMO, "--random-inputs", "--check", env=alone
    )
    assert output_of(tools / "dlc-generate", SMOLLM, "Hello", "--max-tokens=3", env=alone).strip()
    check_example(tmp_path / "example", scores, [f"-DCMAKE_PREFIX_PATH={package}"])
