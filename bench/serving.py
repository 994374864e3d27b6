"""Conversations at once, beside one alone: on a GPU a 7B-shaped model, and on a CPU a real small one."""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.testing import assert_allclose

import metalcore as mc
from bench import Result, optional, seconds

if TYPE_CHECKING:
    from metalcore.llm import Model
    from metalcore.llm.files.checkpoint import Checkpoint
    from metalcore.llm.text.tokenizer import Tokenizer

_PROMPT, _REPLY = 32, 128
_GOALS = {8: None, 32: 12, 64: None}


def _tokenizer(size: int) -> "Tokenizer":
    """A word for each id, and no token that ends a text."""
    from metalcore.llm.text.tokenizer import Tokenizer

    tokenizers = optional("tokenizers")
    words = tokenizers.models.WordLevel({f"w{id}": id for id in range(size)}, "w0")
    return Tokenizer(
        tokenizers.Tokenizer(words),
        start=0, prefix=[], suffix=[], chat_prefix=[], stops=[], template="", named={},
    )  # fmt: skip


def _model(checkpoint: "Checkpoint", device: mc.Device, quantize: str | None = None) -> "Model":
    endless = replace(checkpoint, tokenizer=lambda: _tokenizer(checkpoint.config.vocabulary))
    tokens = max(_GOALS) * (_PROMPT + _REPLY)
    return mc.llm.Model(endless, device, 512, quantize, cache_tokens=tokens)


def seven_billion_model(device: mc.Device) -> "Model":
    from bench.seeded_models import seven_billion

    return _model(seven_billion(), device)


def small_model(device: mc.Device) -> "Model":
    from metalcore.llm.files.locate import open_checkpoint

    return _model(open_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct", ["llama"]), device, "q8_0")


def _prompts(count: int) -> list[list[int]]:
    return list(np.random.default_rng(count).integers(32000, size=(count, _PROMPT)).tolist())


def check(model: "Model") -> None:
    """Each of a crowd gets the log-probabilities that it gets alone."""
    prompts = _prompts(32)
    runs = model.finish(model.generate(prompt, 4, logprobs=0) for prompt in prompts)
    for prompt, run in list(zip(prompts, runs, strict=True))[::15]:
        rows = model.logits(prompt + run.ids)[_PROMPT - 1 : -1].astype(np.float64)
        expected = rows[range(4), run.ids] - np.logaddexp.reduce(rows, axis=1)
        assert_allclose([token.logprob for token in run.logprobs], expected, atol=0.05 * rows.std())


def rate(model: "Model", count: int, reply: int = _REPLY, repeats: int = 3) -> float:
    """Tokens of reply a second, from the calls to the last text: with prompts that are not cached,
    the default sampling, and turning tokens into text."""
    prompts = _prompts(count)

    def converse() -> None:
        salt = secrets.token_hex()
        runs = [model.generate(p, reply, cache_salt=salt) for p in prompts]
        assert all(
            len(run.ids) == reply and not run.cached_tokens // 2 for run in model.finish(runs)
        )

    return count * reply / seconds(converse, repeats=repeats)


def measure(device: mc.Device) -> Iterator[Result]:
    if not all(map(optional, ("gguf", "jinja2", "tokenizers"))):
        print("  skipped: needs the llm extra")
    elif "gpu" not in device.features:
        model = small_model(device)
        check(model)
        one, many = rate(model, 1, 64), rate(model, 32, 64, repeats=1)
        yield Result(
            "SmolLM2-135M Q8_0, 32 conversations at once", many, "tokens/s", "one alone", one
        )
    elif device.limits.recommended_memory < 12e9:
        print("  skipped: needs 12 GB")
    else:
        model = seven_billion_model(device)
        check(model)
        one = rate(model, 1)
        for count, goal in _GOALS.items():
            name = f"7B Q4_0, {count} conversations at once"
            yield Result(name, rate(model, count), "tokens/s", "one alone", one, at_least=goal)
