import functools
from pathlib import Path
from typing import NamedTuple

import pytest

import llm_models


def pytest_configure(config):
    config.addinivalue_line("markers", "rarely(*names): on these devices only with --exhaustive")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        name = params.get("device")
        rare = any(name in marker.args for marker in item.iter_markers("rarely"))
        return not rare or config.getoption("--exhaustive")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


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
        model = llm_models.tiny_model(**(llm_models.TINY | llm_models.CONVERTED)[name])
        folder = tmp_path_factory.mktemp("tiny") / f"modèle {name}"
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        path = folder.with_name(f"modèle {name}.gguf")
        if name in llm_models.TINY:
            llm_models.write_gguf(path, model, tokenizer)
        return Tiny(model, tokenizer, folder, path)

    return make


@pytest.fixture
def say(monkeypatch):
    """Makes every reply these tokens, over and over, through the sampler's way to score a token."""
    from metalcore.llm.batching import sampler, scheduler

    def script(ids):
        def draw(rule, place, unread):
            return sampler.Draw(rule, place, unread, ids[place % len(ids)])

        monkeypatch.setattr(scheduler, "Draw", draw)

    return script
