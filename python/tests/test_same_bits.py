"""Whole models give one digest on any thread count, batch, CPU and vector length."""

import platform
import subprocess
import sys

import numpy as np
import onnx
import pytest
from cases import sve_cpu
from onnx_models import export_vision
from programs import ROOT, digests, output_of, refusal

import dlc

FAMILIES = ROOT / "test/Codegen/kernel-families.mlir"

under_qemu = pytest.mark.skipif(platform.machine() != "x86_64", reason="Arm code runs natively")


def digests_of(model, *flags, env=None):
    return digests(output_of("dlc-run", model, "--random-inputs", *flags, env=env))


def shared_object(model, target, folder):
    path = folder / f"{target}.so"
    subprocess.run(["dlc-compile", model, f"--target={target}", "-o", path], check=True)
    return path


def test_a_resnet_on_a_loaded_machine_alone_and_in_a_batch(tmp_path):
    export_vision("resnet18", tmp_path / "net.onnx")
    model = onnx.load(tmp_path / "net.onnx")
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "net.onnx")
    x = np.random.default_rng(0).standard_normal((5, 3, 224, 224), np.float32)
    expected = dlc.compile(tmp_path / "net.onnx", "reference")(x[3:4]).tobytes()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            for threads in (1, 2, 3, 7, 9, 16):
                compiled = dlc.compile(tmp_path / "net.onnx", threads=threads)
                assert compiled(x[3:4]).tobytes() == expected
            assert compiled(x)[3].tobytes() == expected
        finally:
            load.kill()


@under_qemu
def test_one_sve_object_serves_every_length(tmp_path):
    expected = digests_of(FAMILIES, "--target=reference")
    model = shared_object(FAMILIES, "aarch64-sve", tmp_path)
    for length in (128, 256, 512, 1024, 2048):
        for threads in (1, 3):
            assert digests_of(model, f"--threads={threads}", env=sve_cpu(length)) == expected


@under_qemu
@pytest.mark.parametrize("length", [128, 256, 512])
def test_a_fixed_length_is_the_only_one(tmp_path, length):
    model = shared_object(FAMILIES, f"aarch64-sve-{length}", tmp_path)
    assert digests_of(model, env=sve_cpu(length)) == digests_of(FAMILIES, "--target=reference")
    message = refusal("dlc-run", model, "--random-inputs", env=sve_cpu(2 * length))
    assert f"{length}-bit vectors" in message


@under_qemu
@pytest.mark.parametrize("environment", [sve_cpu(384), {"QEMU_CPU": "cortex-a72"}])
def test_other_arm_cpus_are_refused(environment):
    message = refusal(
        "dlc-run", FAMILIES, "--random-inputs", "--target=aarch64-sve", env=environment
    )
    assert "SVE with a vector length that is a power of two" in message


@under_qemu
@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
def test_an_x86_cpu_without_fma_gets_a_status(tmp_path, target):
    command = ["dlc-compile", FAMILIES, f"--target={target}", "-o", "net.o"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (tmp_path / "main.c").write_text(
        '#include "net.h"\n'
        "int main(void) { return net_supported() ? 0 : net_run(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0); }"
    )
    subprocess.run(["cc", "main.c", "net.o", "-o", "main"], cwd=tmp_path, check=True)
    old_cpu = ["qemu-x86_64", "-cpu", "Nehalem", tmp_path / "main"]
    unsupported_cpu = 3
    assert subprocess.run(old_cpu, check=False).returncode == unsupported_cpu


@pytest.mark.slow
@pytest.mark.every_target
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_networks_on_every_target(tmp_path, targets, name):
    export_vision(name, tmp_path / "net.onnx")
    expected = digests_of(tmp_path / "net.onnx", "--target=reference")
    for target in targets():
        assert digests_of(tmp_path / "net.onnx", f"--target={target}") == expected, target
