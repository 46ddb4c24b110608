"""What the tools do to files that exist: their inputs, other people's, and their last outputs."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx_models import WEIGHTS, dense, dense_input, save
from programs import DEMO, ROOT, digests, mishaps, output_of, refusal, start

SEPARATE = "--separate-weights"
RELEASED = ROOT / "test" / "samples" / "v1" / "c"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    save(dense(2), tmp_path / "m.onnx")
    save(dense(3, -WEIGHTS), tmp_path / "new.onnx")
    np.save("x.npy", dense_input())
    return tmp_path


def contents():
    return {str(file): file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def harmless_refusal(*command, **options):
    before = contents()
    message = refusal(*command, **options)
    assert contents() == before
    return message


def limit_to(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_disk_too_full_for_the_weights_keeps_the_old_set(folder):
    output_of("dlc-compile", "m.onnx", "-o", "net.so", SEPARATE)
    save(dense(3, np.tile(WEIGHTS, 40)), folder / "new.onnx")
    command = ["dlc-compile", "new.onnx", "-o", "net.so", SEPARATE]
    message = harmless_refusal(*command, preexec_fn=limit_to(100_000))
    assert message == "cannot write net.weights: File too large"


COMPILE = "dlc-compile {} -o net.so --separate-weights"
RUN = "dlc-run {} --random-inputs --output y.npz --record r.json --profile=t.json"


@pytest.mark.parametrize("command", [COMPILE, RUN])
@pytest.mark.parametrize("ending", [0, signal.SIGINT, signal.SIGTERM])
def test_a_mishap_in_the_last_of_three_files_changes_none(command, ending):
    output_of(*command.format("m.onnx").split())
    before = contents()
    result = start(*command.format("new.onnx").split(), env=mishaps(MISHAP_FSYNC=f"3 {ending:d}"))
    assert result.returncode == (-ending or 1)
    assert ending or "No space left on device" in result.stderr
    assert contents() == before


@pytest.mark.parametrize("file", [1, 2, 3])
def test_a_kill_while_writing_keeps_the_old_set_and_the_next_compile_tidies_up(file):
    output_of(*COMPILE.format("m.onnx").split())
    before = contents()
    killed = start(*COMPILE.format("new.onnx").split(), env=mishaps(MISHAP_FSYNC=f"{file} 9"))
    assert killed.returncode == -signal.SIGKILL
    assert before.items() < contents().items()
    output_of(*COMPILE.format("m.onnx").split())
    assert contents() == before


def test_a_compile_leaves_the_drafts_of_a_living_one_alone():
    command = COMPILE.format("m.onnx")
    output_of(*command.split(), env=mishaps(BEFORE_RENAME=command))
    assert "check passed" in output_of("dlc-run", "net.so", "--input=x=x.npy", "--check")


def test_ctrl_c_between_the_renames_waits_for_the_last():
    output_of(*COMPILE.format("new.onnx").split())
    new = contents()
    output_of(*COMPILE.format("m.onnx").split())
    result = start(*COMPILE.format("new.onnx").split(), env=mishaps(MISHAP_RENAME="2 2"))
    assert result.returncode == -signal.SIGINT
    assert contents() == new


def link(source="int main(void) { return net_run(0, 0, 0, 0); }", compiler="cc", target="net.o"):
    Path("main.c").write_text(f'#include "net.h"\n{source}\n')
    return start(compiler, "-Wall", "-Wpedantic", "-Werror", "main.c", target, "-o", "main")


@pytest.mark.parametrize("rename", [2, 3])
@pytest.mark.parametrize("old", ["m.onnx", RELEASED / "x86-64-v3"])
def test_a_kill_between_the_renames_leaves_a_header_that_does_not_link(old, rename):
    if old == "m.onnx":
        output_of("dlc-compile", old, "-o", "net.o", SEPARATE)
    elif os.uname().machine == "x86_64":
        shutil.copytree(old, ".", dirs_exist_ok=True)
    else:
        pytest.skip("the sample is x86 code")
    environment = mishaps(MISHAP_RENAME=f"{rename} 9")
    assert start("dlc-compile", "new.onnx", "-o", "net.o", SEPARATE, env=environment).returncode < 0
    assert "undefined reference to `net_run_of_header_" in link().stderr


def test_a_kill_between_the_renames_leaves_weights_that_are_refused(folder):
    save(dense(2, -WEIGHTS), folder / "new.onnx")
    output_of(*COMPILE.format("m.onnx").split())
    start(*COMPILE.format("new.onnx").split(), env=mishaps(MISHAP_RENAME="3 9"))
    message = refusal("dlc-run", "net.so", "--input=x=x.npy")
    assert message == "net.weights does not hold the weights of net.so"


@pytest.mark.parametrize(
    ("compiler", "output", "flags", "use"),
    [
        ("cc", "net.o", [], "net_run(0, 0, 0, 0)"),
        ("c++", "./net.so", [], "net_run_shaped(0, 0, 2, 0, 0)"),
        ("clang-22", "net.o", [], "net_run_shaped(0, 0, 2, 0, 0)"),
        ("cc", "net.o", ["--target=sm_80"], "*(const char *)&net_info"),
    ],
)
def test_an_old_header_links_only_if_the_tensors_are_the_same(folder, compiler, output, flags, use):
    def compile_and_link(weights, header=None):
        save(dense(weights=weights), folder / "m.onnx")
        output_of("dlc-compile", "m.onnx", "--dim=batch=1,2", "-o", output, *flags)
        if header:
            Path("net.h").write_text(header)
        return link(f"int main(void) {{ return {use}; }}", compiler, output)

    assert compile_and_link(WEIGHTS).returncode == 0
    header = Path("net.h").read_text()
    assert compile_and_link(-WEIGHTS, header).returncode == 0
    assert "_of_header_" in compile_and_link(WEIGHTS[:, :5], header).stderr


@pytest.mark.parametrize(
    ("command", "replaced"),
    [
        ("dlc-run m.onnx --random-inputs --output m.onnx", "the model m.onnx"),
        ("dlc-run m.onnx --random-inputs --record temporary/../m.onnx", "the model m.onnx"),
        ("dlc-run soft.onnx --random-inputs --profile=m.onnx", "the model soft.onnx"),
        ("dlc-run m.onnx --random-inputs --output soft.onnx", "the model m.onnx"),
        ("dlc-run m.onnx --random-inputs --output hard.onnx", "the model m.onnx"),
        ("dlc-run m.onnx --input x=x.npy --output x.npy", "the input x.npy"),
        ("dlc-run m.onnx --inputs x.npz --output here/x.npz", "the inputs x.npz"),
        ("dlc-run m.onnx --random-inputs --compare new.onnx --output new.onnx", "model new.onnx"),
        ("dlc-run e/e.onnx --random-inputs --output e/e.weights", "external data e/e.weights"),
        ("dlc-run m.onnx --compare e/e.onnx --record e/e.weights", "external data e/e.weights"),
        ("dlc-run net.so --random-inputs --output net.weights", "weights net.weights"),
        ("dlc-compile e/e.onnx -o e/e.so --separate-weights", "external data e/e.weights"),
        ("dlc-compile g.mlir --emit=pinned -o here/g.mlir", "the model g.mlir"),
        ("dlc-compile hard.h -o hard.o", "the model hard.h"),
        ("dlc-opt g.mlir --dlc-pin -o g.mlir", "the input g.mlir"),
        ("dlc-opt g.mlir --mlir-generate-reproducer=g.mlir", "the input g.mlir"),
    ],
)
def test_no_output_replaces_an_input(folder, command, replaced):
    os.symlink("m.onnx", "soft.onnx")
    os.symlink(".", "here")
    os.link("m.onnx", "hard.onnx")
    os.link("m.onnx", "hard.h")
    np.savez("x.npz", x=dense_input())
    shutil.copy(DEMO, "g.mlir")
    save(dense(2), folder / "e" / "e.onnx", save_as_external_data=True, location="e.weights")
    if "net.so" in command:
        output_of("dlc-compile", "m.onnx", "-o", "net.so", SEPARATE)
    message = harmless_refusal(*command.split())
    assert "would replace" in message
    assert message.endswith(replaced)


@pytest.mark.parametrize(
    "flags", ["--output a --record a", "--record a --profile=./here/a", "--output - --record -"]
)
def test_two_outputs_may_not_share_a_file(flags):
    os.symlink(".", "here")
    command = ["dlc-run", "m.onnx", "--random-inputs"]
    assert "would go to the same file" in harmless_refusal(*command, *flags.split())
    output_of(*command, "--output=/dev/null", "--record=/dev/null")


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("dlc-compile m.onnx -o net.o", "net.h"),
        ("dlc-compile m.onnx -o net", "net.h"),
        ("dlc-compile m.onnx -o net.so --separate-weights", "net.weights"),
        ("dlc-run m.onnx --random-inputs --record net.H", "net.H"),
    ],
)
def test_a_header_or_weights_of_another_author_stay(command, file):
    Path(file).write_text("/* Mine. */\n")
    assert harmless_refusal(*command.split()).startswith(f"dlc did not write {file}")


def test_files_that_are_not_written_are_no_obstacle():
    for file in ("net.weights", "text.h"):
        Path(file).write_text("mine")
    output_of("dlc-compile", "m.onnx", "-o", "net.o")
    output_of("dlc-compile", "m.onnx", "-o", "text.s")
    assert Path("net.weights").read_text() == Path("text.h").read_text() == "mine"


def test_the_first_releases_files_are_replaced():
    shutil.copytree(RELEASED / "aarch64-neon", ".", dirs_exist_ok=True)
    output_of("dlc-compile", "m.onnx", "-o", "net.o", SEPARATE)
    assert link().returncode == 0


def test_a_folder_in_the_way_changes_nothing():
    os.mkdir("net.so")
    assert "it is a folder" in harmless_refusal("dlc-compile", "m.onnx", "-o", "net.so")


def test_a_descriptor_is_written_to_though_it_leads_to_a_file():
    with open("caught.so", "wb") as file:
        command = ["dlc-compile", "m.onnx", "-o", f"/dev/fd/{file.fileno()}"]
        subprocess.run(command, pass_fds=[file.fileno()], check=True)
    ours, expected = (
        digests(output_of("dlc-run", model, "--input=x=x.npy")) for model in ("caught.so", "m.onnx")
    )
    assert ours == expected


def test_a_failing_dlc_opt_keeps_its_old_output():
    Path("bad.mlir").write_text("nonsense")
    output_of("dlc-opt", DEMO, "-o", "out.mlir")
    before = contents()
    assert start("dlc-opt", "bad.mlir", "-o", "out.mlir").returncode == 1
    assert contents() == before
    full = harmless_refusal("dlc-opt", DEMO, "-o", "out.mlir", preexec_fn=limit_to(100))
    assert full == "cannot write out.mlir: File too large"
