import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import metalcore as mc
from metalcore.cli import main

KERNELS = str(Path(__file__).parents[1] / "runtime" / "kernels.metal")


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x é.npy", np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)))
    np.save("y.npy", np.ones((2, 3), np.float32))
    np.save("doubles.npy", np.ones(6))
    Path("cut.npy").write_bytes(Path("y.npy").read_bytes()[:-4])
    Path("text.npy").write_text("1, 2, 3")


def test_info_lists_devices_and_the_cache(capsys):
    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert mc.device("cpu").id in text and "Kernel cache:" in text
    assert main(["info", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)["devices"]
    assert [device["id"] for device in listed] == [device.id for device in mc.devices()]


def test_run_writes_what_the_kernel_changed(device, inputs):
    command = ["run", KERNELS, "saxpy", "--device", device.id, "--grid", "6"]
    assert main([*command, "x é.npy", "y.npy", "-2e0", "--out", "out dir"]) == 0
    assert [path.name for path in Path("out dir").iterdir()] == ["y.npy"]
    assert np.load("out dir/y.npy").tolist() == [[1, -1, -3], [-5, -7, -9]]
    assert np.load("y.npy").all()
    assert main([*command, "a=0", "x é.npy", "y.npy", "--out", "unchanged"]) == 0
    assert not list(Path("unchanged").iterdir())


def test_run_takes_zeroed_outputs_and_constants(inputs, capsys):
    constants = ["--constant", "factor=3", "--constant", "3=1,2.5"]
    assert main(["run", KERNELS, "specialised", "zeros:2", "--grid", "1", *constants]) == 0
    assert "[3.  2.5]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["saxpi"], "'saxpy'"),
        (["saxpy", "y.npy"], "no value for 'y', 'a'"),
        (["saxpy", "doubles.npy", "y.npy", "1"], "expected float32"),
        (["saxpy", "absent.npy", "y.npy", "1"], "'absent.npy': No such file"),
        (["saxpy", "cut.npy", "y.npy", "1"], "argument 'x' (buffer 0): expected a .npy file"),
        (["saxpy", "text.npy", "y.npy", "1"], "expected a .npy file"),
        (["saxpy", "y.npy", "y.npy", "two"], "got 'two'"),
        (["saxpy", "x é.npy", "y.npy", "1", "--out", "."], "without the inputs"),
    ],
)
def test_run_explains_bad_input_in_one_line(inputs, capsys, words, message):
    assert main(["run", KERNELS, *words, "--grid", "6"]) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert (np.load("y.npy") == 1).all()


@pytest.mark.not_on("sanitizer")
def test_selftest_passes_in_each_ordering(device, capfd, exhaustive):
    if device.driver == "cpu" and not exhaustive:
        pytest.skip("the simulator runs the same checks; --exhaustive adds the CPU's own kernels")
    status = main(["selftest", "--device", device.id])
    report = capfd.readouterr().out
    assert status == 0, report
    assert report.count("runtime: saxpy") == (2 if device.driver == "metal" else 1)
    assert device.name in report


def test_selftest_times_a_family(capfd):
    assert main(["selftest", "--device", "cpu", "--bench", "--only", "sums of columns"]) == 0
    report = capfd.readouterr().out
    assert float(report.split("sums of columns, 512²")[1].split()[0]) > 0
    assert "Checks" not in report and ("x its speed" in report or "not installed" in report)


@pytest.mark.exhaustive
@pytest.mark.devices("cpu", "cuda")
def test_selftest_times_every_family(device, capfd):
    assert main(["selftest", "--device", device.id, "--part", "speed"]) == 0, capfd.readouterr()


def test_selftest_reports_a_failure(capfd):
    assert main(["selftest", "--device", "null", "--only", "atomics"]) == 1
    assert "FAILED" in capfd.readouterr().out


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("word", ["info", "--help"])
def test_a_closed_pipe_ends_quietly(word, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        result = subprocess.run(
            [sys.executable, "-m", "metalcore", word],
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=closed,
            stderr=subprocess.PIPE,
        )
    assert result.stderr == b"" and result.returncode in (0, 128 + signal.SIGPIPE)
