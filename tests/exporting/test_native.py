"""Programs run by C and C++, with no Python in the process."""

import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import metalcore as mc
from exporting import native
from exporting.files import SAMPLES

FIVE = "bert", "gpt2", "vit", "resnet", "whisper"


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return native.built(native.HERE / "run.cpp", tmp_path_factory.mktemp("run"))


@pytest.mark.not_on("sanitizer")
def test_the_c_api(device, tmp_path):
    program = native.built(native.HERE / "api.c", tmp_path)
    native.output_of(device, program, SAMPLES / "version1-apple.mcx")


def test_the_c_header_is_a_module_for_clang_and_so_for_swift(tmp_path):
    ziglang = pytest.importorskip("ziglang")
    zig = ziglang.__path__[0]
    source = (
        "@import MetalCore;\nmc_error* open_best(mc_device** d) { return mc_device_open(0, d); }"
    )
    options = "-fmodules", f"-fmodules-cache-path={tmp_path}", "-fsyntax-only", "-ffreestanding"
    headers = "-nostdinc", f"-I{native.PREFIX}/include", f"-isystem{zig}/lib/include"
    command = f"{zig}/zig", "clang", *options, *headers, "-xobjective-c", "-"
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.exhaustive
@pytest.mark.devices("cpu", "cuda")
def test_the_manual_leads_from_a_model_to_an_app(device, tmp_path, monkeypatch):
    page, names = (native.HERE.parents[1] / "docs/embedding.md").read_text("utf-8"), {}
    first = dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page)[::-1])
    monkeypatch.chdir(tmp_path)
    exec(first["python"], names)
    (tmp_path / "app.cpp").write_text(first["cpp"])
    printed = native.output_of(device, "sh", "-ec", first["sh"])
    expected = names["model"](pytest.importorskip("torch").ones(8))[0].item()
    assert float(printed) == pytest.approx(expected, abs=1e-5)


def _small(device, runner, folder, name, dynamic=None):
    pytest.importorskip("transformers")
    from metalcore.integrations.torch import convert
    from torch_models import small

    model, inputs = small(name)
    converted = convert(model, inputs, device=device)
    arrays = {key: x.numpy() for key, x in inputs.items()}
    axes = {f"given.{key}": dynamic for key in inputs} if dynamic else None
    mc.export(lambda given: converted(**given)[0], folder / "f.mcx", arrays, dynamic=axes)

    def check(*sizes):
        cut = {key: x[tuple(map(slice, sizes))] for key, x in inputs.items()}
        expected = model(**cut)[0].detach().numpy()
        given = [x.numpy() for x in cut.values()]
        run = native.run(runner, device, folder / "f.mcx", given, expected, 3, sizes)
        assert_allclose(run.output, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
        assert run.allocations == 0

    return check


@pytest.mark.devices("cpu", "cuda")
def test_a_small_bert_matches_pytorch_from_cpp(device, runner, tmp_path):
    _small(device, runner, tmp_path, "bert")()


@pytest.mark.exhaustive
@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("name", FIVE)
def test_a_small_model_matches_pytorch_at_each_size(device, runner, tmp_path, name):
    batch, text = {0: mc.Dynamic("batch", 2)}, name in ("bert", "gpt2")
    axes = batch | {1: mc.Dynamic("tokens", 12)} if text else batch
    check = _small(device, runner, tmp_path, name, axes)
    for sizes in [(2, 12), (1, 7), (2, 1)] if text else [(1,), (2,)]:
        check(*sizes)


@pytest.mark.exhaustive
@pytest.mark.timeout(3600)
@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("name", FIVE)
def test_a_real_model_matches_pytorch_from_cpp(device, runner, tmp_path, name):
    pytest.importorskip("transformers")
    from metalcore.integrations.torch import convert
    from torch_models import real

    model, inputs = real(name)
    expected = model(**inputs)[0].detach().numpy()
    converted = convert(model, inputs, device=device)
    mc.export(lambda given: converted(**given)[0], tmp_path / "f.mcx", inputs)
    run = native.run(runner, device, tmp_path / "f.mcx", inputs.values(), expected)
    (tmp_path / "f.mcx").unlink()
    print(f"{name}: off by {np.abs(run.output - expected).max() / np.abs(expected).max():.1e}")
    assert_allclose(run.output, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
