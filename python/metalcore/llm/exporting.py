"""A language model as a program, for an app with no Python."""

from __future__ import annotations

import json
import os
from pathlib import Path

from metalcore.array.core import Array
from metalcore.array.creation import arange, full, zeros, zeros_like
from metalcore.graph import dtypes
from metalcore.llm.architectures import ARCHITECTURES
from metalcore.llm.batch import TokenBatch
from metalcore.llm.checks import whole_number
from metalcore.llm.files.locate import open_checkpoint
from metalcore.llm.network import Network, load_network
from metalcore.runtime import Device, registry
from metalcore.runtime.grids import divide_up
from metalcore.transforms import exporting
from metalcore.transforms.exporting import targets

_MOST_TOKENS = {"cpu": 128, "apple": 512, "cuda": 512}


class _ModelStep:
    """Prefill and decode are one function, at different numbers of tokens."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.pages = divide_up(network.context, network.page_tokens)
        self.cache = [zeros_like(each) for each in network.new_cache(self.pages)]

    def _counted(self, count: int) -> Array:
        return arange(count, dtype=dtypes.int32, device=self.network.device)

    def _below(self, bound: int, values: Array) -> Array:
        """The same values, of which one that is not from 0 to `bound - 1` is an `IndexError`."""
        return self._counted(bound)[values.astype(dtypes.uint32)]

    def __call__(self, ids: Array, position: Array) -> dict[str, Array]:
        network, tokens = self.network, len(ids)
        batch = TokenBatch(
            ids=self._below(network.config.vocabulary, ids),
            positions=self._below(network.context, position + self._counted(tokens)),
            sequences=zeros_like(ids),
            starts=self._counted(2) * tokens,
            tables=self._counted(self.pages)[None],
            rows=full(1, tokens - 1, dtype=dtypes.int32, device=network.device),
        )
        logits = network(batch, self.cache)[0]
        return {"logits": logits, "likeliest": logits.argmax().astype(dtypes.int32)}


def _device_for(target: str | None) -> Device:
    """One that lays weights out as the target does."""
    default = registry.device()
    if targets.profile(target, default).name == targets.kind_of(default):
        return default
    return registry.device("cpu", pose="none" if target == "cpu" else "apple")


def export(
    path_or_repo: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    target: str | None = None,
    context: int | None = None,
    quantize: str | None = None,
    kv_cache: str = "f16",
    revision: str | None = None,
    built: bool | str = False,
) -> list[Path]:
    """Writes a model's prefill and decode as the program `out`, and returns the files written.

    For `out="name.mcx"`, `name.tokenizer.json` is for the `tokenizers` library, and
    `name.config.json` has the context, the special tokens and the chat template. `target` and
    `built` are as for `metalcore.export`, and the other options as for `load`.
    """
    if context is not None:
        whole_number("export", "context", context, 1)
    out = Path(out)
    if out.is_dir() or not out.parent.is_dir():
        raise FileNotFoundError(f"export: expected a file in a folder that exists, got '{out}'")
    if out.suffix in (".gguf", ".safetensors", ".json"):
        raise ValueError(f"export: expected a name such as model.mcx for the program, got '{out}'")
    paths = [out, *(out.with_suffix(f".{name}.json") for name in ("tokenizer", "config"))]
    device = _device_for(target)
    checkpoint = open_checkpoint(path_or_repo, list(ARCHITECTURES), revision)
    tokenizer = checkpoint.tokenizer()
    network = load_network(
        checkpoint, device, context=context, quantize=quantize, kv_cache=kv_cache
    )
    most = min(_MOST_TOKENS[target or targets.kind_of(device)], network.context)
    tokens = exporting.Dynamic("tokens", [1 << n for n in range(most.bit_length())])
    ids, position = (zeros(shape, dtype=dtypes.int32, device=device) for shape in ((1,), ()))
    exporting.export(
        _ModelStep(network),
        out,
        ids,
        position,
        target=target,
        dynamic={"ids": {0: tokens}},
        built=built,
    )
    config = {
        "context": network.context,
        "rewinds": network.rewinds,
        "prefix_ids": tokenizer.prefix,
        "suffix_ids": tokenizer.suffix,
        "stop_ids": sorted(tokenizer.stops),
        "chat_template": tokenizer.template._source,
        "special_tokens": dict(tokenizer.template._variables),
    }
    paths[1].write_text(tokenizer.to_json(), "utf-8")
    paths[2].write_text(json.dumps(config, indent=1), "utf-8")
    return paths
