import functools
from pathlib import Path
from typing import NamedTuple

import pytest

import llm_models
from metalcore.llm.kernels.target import Target

# Features to add and to hide, so that a device runs the kernel variants of another.
POSES = {
    "sanitizer": ({"gpu"}, {"unified_memory"}),  # A discrete GPU.
    "cuda": ({"unified_memory", "wrap"}, set()),  # A Mac.
    "metal": (set(), {"simdgroup"}),  # A virtual Mac.
}


def pytest_configure(config):
    config.addinivalue_line("markers", "rarely(*names): on these devices only with --exhaustive")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        name = params.get("device")
        if params.get("variants") == "posed":
            if name not in POSES:
                return False
            name = f"posed {name}"
        rare = any(name in marker.args for marker in item.iter_markers("rarely"))
        return not rare or config.getoption("--exhaustive")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture(params=["own", "posed"])
def variants(request, device, monkeypatch):
    """Runs a test with the device's own choice of kernels, and again as POSES says."""
    if request.param == "own":
        return
    added, hidden = POSES[request.node.callspec.params["device"]]
    construct = Target.__init__

    def posed(self, device):
        with monkeypatch.context() as patch:
            patch.setattr(device, "features", (device.features | added) - hidden)
            construct(self, device)

    monkeypatch.setattr(Target, "__init__", posed)


class Tiny(NamedTuple):
    reference: object
    tokenizer: object
    folder: Path
    gguf: Path


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives a small random model by name, as `transformers` has it and in both kinds of file."""
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    tokenizer = llm_models.tiny_tokenizer()

    @functools.cache
    def make(name):
        model = llm_models.tiny_model(**llm_models.TINY[name])
        folder = tmp_path_factory.mktemp("tiny") / f"modèle {name}"
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        path = llm_models.write_gguf(folder.with_name(f"modèle {name}.gguf"), model, tokenizer)
        return Tiny(model, tokenizer, folder, path)

    return make
