"""The checked-in samples, which every release must run, and what is refused in a file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import metalcore as mc
from exporting.files import SAMPLES, rewritten
from metalcore.cli import main

APPLE = SAMPLES / "version1-apple.mcx"
TABLE = np.arange(40, dtype=np.float32).reshape(5, 8) / 40


def load(path):
    return mc.load_program(path, "cpu")


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("target", ["apple", "cpu"])
def test_a_version_1_program_runs(device, target):
    """It was exported from, with `total` starting as ones and a batch of 1 or 2:

    def step(total, ids):
        y = tanh(TABLE[ids] @ TABLE.T)
        total += y.sum(0)
        return {"y": y, "ids": ids}
    """
    if target == "cpu" and "wide_vectors" not in device.features:
        with pytest.raises(mc.Error, match=r"the target 'cpu', got .* lacks .*'wide_vectors'"):
            mc.load_program(SAMPLES / "version1-cpu.mcx", device)
        return
    program = mc.load_program(SAMPLES / f"version1-{target}.mcx", device)
    result = program(np.int32([3, 1]))
    y = np.tanh(TABLE[[3, 1]] @ TABLE.T)
    assert_allclose(result["y"].read(), y, rtol=1e-5)
    assert result["ids"].read().tolist() == [3, 1]
    assert_allclose(program.state["total"].read(), 1 + y.sum(0), rtol=1e-5)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.unposed
def test_a_version_1_program_with_the_vendors_product_runs(device):
    """It was exported from `lambda a, b: a @ b.T`."""
    a, b = np.random.default_rng(0).normal(size=(2, 256, 64)).astype(np.float32)
    program = mc.load_program(SAMPLES / "version1-cuda.mcx", device)
    assert_allclose(program(a, b).read(), a @ b.T, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:100], "truncated"),
        (lambda data: data + b"\n", "altered"),
        (lambda data: data.replace(TABLE[2].tobytes(), TABLE[3].tobytes()), "altered"),
        (lambda data: data.replace(b"tanh", b"sinh"), "altered"),
        (lambda data: b"", "0 bytes that do not start as one"),
        (lambda data: b"PK\3\4" + data, "do not start as one"),
        (lambda data: data.replace(b'"version": "1"', b'"version": "2"'), "got version 2. Upgrade"),
        (lambda data: data.replace(b'"format"', b'"formal"'), "another safetensors file"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, change, message):
    (tmp_path / "f.mcx").write_bytes(change(APPLE.read_bytes()))
    with pytest.raises(mc.FormatError, match=rf"f\.mcx: expected .*{message}"):
        load(tmp_path / "f.mcx")


def test_what_is_no_file_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "none")
    with pytest.raises(mc.FormatError, match="got a folder"):
        load(tmp_path)


def test_weights_are_checked_unless_that_is_declined(tmp_path):
    weight = mc.asarray(np.ones(1 << 20, np.float32), device="cpu")
    mc.export(lambda: weight, tmp_path / "f.mcx")
    data = bytearray((tmp_path / "f.mcx").read_bytes())
    data[3 << 20] ^= 1
    (tmp_path / "f.mcx").write_bytes(data)
    with pytest.raises(mc.FormatError, match="bytes 3145728 to 4194304"):
        load(tmp_path / "f.mcx")
    program = mc.load_program(tmp_path / "f.mcx", "cpu", check_weights=False)
    assert (program().read() != 1).sum() == 1


def test_a_launch_beyond_its_buffer_is_refused_at_any_size(tmp_path):
    def change(plans):
        plans["plans"][0]["launches"][-1][-1] += 1

    with pytest.raises(mc.FormatError, match=r"launch \d of plan 0: expected a range within"):
        load(rewritten(APPLE, tmp_path / "f.mcx", "plans.json", change))


@pytest.mark.parametrize(
    ("spans", "message"), [([1, 0, 8], "only to read the inputs"), ([0, 1, 8], "align|multiple")]
)
def test_a_launch_that_does_not_suit_its_kernel_stops_the_run_before_it_starts(
    tmp_path, spans, message
):
    def change(plans):
        launches = plans["plans"][1]["launches"]
        last = [each for each in launches if plans["calls"][each[0]]["kind"] == "dispatch"][-1]
        last[1:4] = spans

    program = load(rewritten(APPLE, tmp_path / "f.mcx", "plans.json", change))
    ids = mc.asarray(np.int32([3, 1]), device="cpu")
    before = ids.device.counters().commands
    with pytest.raises(mc.FormatError, match=rf"launch \d of the program: .*({message})"):
        program(ids)
    assert ids.device.counters().commands == before


def test_a_feature_that_no_device_has_yet_is_named(tmp_path):
    path = rewritten(APPLE, tmp_path / "f", "program.json", lambda p: p.update(features=["rays"]))
    with pytest.raises(mc.Error, match="which lacks 'rays'"):
        load(path)


def test_inspect_lists_the_interface_kernels_and_memory(capsys):
    assert main(["inspect", str(APPLE)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    expected = ["batch 1, 2", "ids int32[batch]", "y float32[batch, 5]", "total float32[5]"]
    assert {*expected, "weights 160 B in 1 arrays", "state 20 B"} <= set(lines)
    assert any(line.endswith("matmul × 1") for line in lines)
    assert main(["inspect", str(APPLE), "--source", "0"]) == 0
    assert "kernel void" in capsys.readouterr().out
    assert main(["inspect", __file__]) == 1
    assert "do not start as one" in capsys.readouterr().err
