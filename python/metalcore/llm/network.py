"""A model's weights on a device, as a function of a batch and a cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

from metalcore.array.core import Array
from metalcore.array.creation import empty
from metalcore.graph.memo import memoized
from metalcore.llm.architectures import ARCHITECTURES
from metalcore.llm.batch import PAGE, TokenBatch
from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import Checkpoint
from metalcore.llm.formats import FORMATS, Format
from metalcore.llm.layers import DecoderBlock
from metalcore.llm.weights import WeightLoader
from metalcore.runtime import Device, OutOfMemoryError

_USUAL_CONTEXT = 4096
LONGEST_CONTEXT = 2**24


def free_bytes(device: Device) -> int:
    memory = device.memory()
    return max(min(memory.limit, memory.recommended or memory.limit) - memory.active, 0)


def _through(
    block: DecoderBlock,
    x: Array,
    batch: Sequence[Array],
    cache: Sequence[Array],
    prepared: list[Array],
) -> Array:
    return block(x, TokenBatch(*batch), cache, prepared)


class Network:
    """From `load_network`."""

    page_tokens = PAGE

    def __init__(self, weights: WeightLoader, context: int, kv_cache: str) -> None:
        self.config, self.device = weights.config, weights.device
        self.context = context
        """The most tokens in a sequence."""
        self._decoder = ARCHITECTURES[self.config.architecture](weights)
        self.weight_bytes = weights.nbytes
        blocks = self._decoder.blocks
        self.rewinds = all(block.mixer.rewinds for block in blocks)
        """If not, a sequence can go on only from its end or from that of a page."""
        self._stores = [block.mixer.stores(kv_cache) for block in blocks]
        self.page_bytes = sum(
            math.prod(shape) * dtype.itemsize for shape, dtype in itertools.chain(*self._stores)
        )
        """Over all layers."""
        self._blocks = [memoized(partial(_through, block), captures=True) for block in blocks]

    def new_cache(self, pages: int) -> list[Array]:
        """Arrays whose first axis is the page. They need no clearing."""
        return [
            empty((pages, *shape), dtype=dtype, device=self.device)
            for shape, dtype in itertools.chain(*self._stores)
        ]

    def __call__(
        self,
        batch: TokenBatch[Array],
        cache: Sequence[Array],
        cut: Callable[..., None] = lambda *arrays: None,
    ) -> Array:
        """The logits of `batch.rows`. It writes the batch's tokens into `cache`, and only makes nodes.

        `cut` is given all that is pending between blocks. If it evaluates them, blocks that are alike
        share one program, and only that is planned.
        """
        arrays, decoder = iter(cache), self._decoder
        caches = [list(itertools.islice(arrays, len(stores))) for stores in self._stores]
        prepared: dict[Hashable, list[Array]] = {}
        for block, own in zip(decoder.blocks, caches, strict=True):
            if block.mixer.kind not in prepared:
                prepared[block.mixer.kind] = block.mixer.prepare(batch, own)
        x = decoder.embed(batch)
        cut(x, *itertools.chain(*prepared.values()))
        # Blocks do not read `rows`, whose number would otherwise have them traced again.
        seen = tuple(batch._replace(rows=batch.ids))
        for block, through, own in zip(decoder.blocks, self._blocks, caches, strict=True):
            x = through(x, seen, own, prepared[block.mixer.kind])
            cut(x, *own)
        return decoder.logits(x[batch.rows])


def _context(checkpoint: Checkpoint, asked: int | None) -> int:
    longest = min(checkpoint.config.trained_context, LONGEST_CONTEXT)
    if asked is not None and asked > longest:
        raise ModelError(
            f"load: {checkpoint.name}: expected a context of at most {longest}, which the model "
            f"was made for, got {asked}"
        )
    return int(asked or min(longest, _USUAL_CONTEXT))


def _rounding(checkpoint: Checkpoint, quantize: str | None) -> Format | None:
    if quantize is None:
        return None
    if str(quantize).lower() not in ("q4_0", "q8_0"):
        raise ValueError(f"load: expected quantize='q4_0', 'q8_0' or None, got {quantize!r}")
    if found := {t.format.name for t in checkpoint.tensors.values() if not t.format.dense}:
        raise ModelError(
            f"load: {checkpoint.name}: expected float weights for quantize={quantize!r}, got some "
            f"that are already in {', '.join(sorted(found))}. Leave quantize out."
        )
    return FORMATS[quantize.upper()]


def load_network(
    checkpoint: Checkpoint,
    device: Device,
    *,
    context: int | None = None,
    quantize: str | None = None,
    kv_cache: str = "f16",
) -> Network:
    """Refuses what cannot apply, and a model that is larger than memory, before it allocates."""
    context, format = _context(checkpoint, context), _rounding(checkpoint, quantize)
    if str(kv_cache).lower() not in ("f16", "q8_0"):
        raise ValueError(f"load: expected kv_cache='f16' or 'q8_0', got {kv_cache!r}")
    kv_cache, config = kv_cache.lower(), checkpoint.config
    if kv_cache == "q8_0" and config.head_size % 32:
        raise ModelError(
            f"load: {checkpoint.name}: expected heads of a multiple of 32 elements for "
            f"kv_cache='q8_0', got {config.head_size}"
        )
    rotaries = {each: each and each.for_context(context) for each in set(config.rotaries)}
    config = replace(config, rotaries=tuple(rotaries[each] for each in config.rotaries))
    checkpoint = replace(checkpoint, config=config)

    weights = WeightLoader(checkpoint, device, format)
    mixers = [block.mixer for block in ARCHITECTURES[config.architecture](weights).blocks]
    if weights.unused:
        raise weights.error(
            f"expected only the tensors of {config.architecture} with {config.layers} layers, "
            f"got {min(weights.unused)} too"
        )
    stores = [store for mixer in mixers for store in mixer.stores(kv_cache)]
    cache = -(-context // PAGE) * sum(math.prod(shape) * dtype.itemsize for shape, dtype in stores)
    if weights.nbytes + cache > (room := free_bytes(device)):
        raise OutOfMemoryError(
            f"load: the model is larger than memory: expected at most {room / 1e6:,.1f} MB, which "
            f"{device.name} has free, got {weights.nbytes / 1e6:,.1f} MB of weights and "
            f"{cache / 1e6:,.1f} MB of KV cache for {context} tokens. "
            "Choose a smaller context or quantisation."
        )
    return Network(WeightLoader(checkpoint, device, format, weights), context, kv_cache)
