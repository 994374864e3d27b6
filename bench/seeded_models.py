"""Models of real shapes with random weights."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.files.checkpoint import Checkpoint, Config, Routing
from metalcore.llm.files.tensors import FileTensor
from metalcore.llm.formats import FORMATS
from metalcore.llm.rotary import Rotary

PATTERN = 256
"""Random rows repeat after this many."""
# Where a block's float16 factors are, if not first.
_FACTORS = {"Q2_K": (80, 82), "Q3_K": (108,), "Q6_K": (208,), "MXFP4": ()}
_FACTORS |= dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (0, 2))


@cache
def random_rows(format: str, columns: int) -> NDArray[np.uint8]:
    rng, described = np.random.default_rng(0), FORMATS[format]
    shape = PATTERN, columns // described.size
    blocks = rng.integers(256, size=(*shape, described.block_bytes), dtype=np.uint8)
    largest = 5e-3 if format.startswith("Q4_") else 3e-4
    for at in _FACTORS.get(format, (0,)):
        factors = rng.uniform(-largest, largest, (*shape, 1))
        blocks[..., at : at + 2] = factors.astype(np.float16).view(np.uint8)
    if format == "MXFP4":
        blocks[..., 0] = 118 + blocks[..., 0] % 3
    return blocks.reshape(PATTERN, -1)


def _repeat(pattern: NDArray[np.uint8], out: NDArray[np.uint8]) -> None:
    whole = len(out) // pattern.size * pattern.size
    out[:whole].reshape(-1, pattern.size)[...] = pattern.ravel()
    out[whole:] = pattern.ravel()[: len(out) - whole]


def matrix(format: str, *shape: int) -> FileTensor:
    return FileTensor(shape, FORMATS[format], partial(_repeat, random_rows(format, shape[-1])))


def _floats(*shape: int, mean: float = 0, seed: int = 0) -> FileTensor:
    values = np.random.default_rng(seed).normal(mean, 0.02, shape).astype(np.float32)
    return FileTensor.of(shape, FORMATS["F32"], lambda: values)


def _no_tokenizer() -> NoReturn:
    raise NotImplementedError


def _layer(config: Config, layer: int, usual: str, experts: str) -> Mapping[str, FileTensor]:
    width, size, oss = config.width, config.head_size, config.architecture == "gpt-oss"
    gains = _floats(width, mean=1)
    tensors = {"attn_norm": gains, "post_attention_norm" if oss else "ffn_norm": gains}
    if kv := config.kv_heads[layer] * size:
        rows = {"q": config.heads * size, "k": kv, "v": kv}
        tensors |= {f"attn_{x}": matrix(usual, count, width) for x, count in rows.items()}
        tensors["attn_output"] = matrix(usual, width, rows["q"])
        if oss:
            tensors["attn_sinks"] = _floats(config.heads)
        elif config.routing:
            tensors |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], _floats(size, mean=1))
    else:
        tensors["shortconv.in_proj"] = matrix(usual, 3 * width, width)
        tensors["shortconv.conv"] = _floats(width, config.taps, mean=0.3)
        tensors["shortconv.out_proj"] = matrix(usual, width, width)
    inner, stack, suffix, format = config.feed_forward, list[int](), "", usual
    if config.routing and config.is_routed(layer):
        inner, stack, suffix, format = (
            config.routing.inner,
            [config.routing.experts],
            "_exps",
            experts,
        )
        tensors["ffn_gate_inp"] = _floats(*stack, width, seed=layer)
    tensors |= {f"ffn_{x}{suffix}": matrix(format, *stack, inner, width) for x in ("gate", "up")}
    tensors[f"ffn_down{suffix}"] = matrix(format, *stack, width, inner)
    biases = {n: _floats(*t.shape[:-1]) for n, t in tensors.items() if oss and len(t.shape) > 1}
    return {
        **{f"blk.{layer}.{name}.weight": tensor for name, tensor in tensors.items()},
        **{f"blk.{layer}.{name}.bias": tensor for name, tensor in biases.items()},
    }


def _checkpoint(config: Config, usual: str = "Q4_0", experts: str = "Q4_0") -> Checkpoint:
    norm = "token_embd_norm" if config.architecture == "lfm2moe" else "output_norm"
    tensors = {"token_embd.weight": matrix(usual, config.vocabulary, config.width)}
    tensors[f"{norm}.weight"] = _floats(config.width, mean=1)
    for layer in range(config.layers):
        tensors |= _layer(config, layer, usual, experts)
    return Checkpoint("random", config, tensors, _no_tokenizer)


def _config(
    name: str, words: int, width: int, heads: int, size: int, kv_heads: list[int]
) -> Config:
    rotaries = (Rotary.of(1e4, size, name != "llama"),) * len(kv_heads)
    sizes = words, width, 0, heads, tuple(kv_heads), size
    return Config(name, *sizes, 4096, 1e-5, rotaries, (None,) * len(kv_heads))


def seven_billion() -> Checkpoint:
    """Llama 2 7B, all in Q4_0."""
    config = _config("llama", 32000, 4096, 32, 128, [32] * 32)
    return _checkpoint(replace(config, feed_forward=11008))


def gpt_oss() -> Checkpoint:
    """gpt-oss-20b as it is published in GGUF: experts in MXFP4, and the rest in Q8_0."""
    config = _config("gpt-oss", 201088, 2880, 64, 64, [8] * 24)
    routing = Routing(32, 4, 2880, frozenset(range(24)))
    return _checkpoint(replace(config, routing=routing, windows=(128, None) * 12), "Q8_0", "MXFP4")


def qwen3_moe() -> Checkpoint:
    """Qwen3-30B-A3B in Q4_0, with 64 of its 128 experts so that it takes 9 GB."""
    config = _config("qwen3moe", 151936, 2048, 32, 128, [4] * 48)
    return _checkpoint(replace(config, routing=Routing(64, 8, 768, frozenset(range(48)))))


def lfm2_moe() -> Checkpoint:
    """LFM2-8B-A1B in Q4_0."""
    kv_heads = [8 * (layer in (2, 6, 10, 14, 18, 21)) for layer in range(24)]
    config = _config("lfm2moe", 65536, 2048, 32, 64, kv_heads)
    routing = Routing(32, 4, 1792, frozenset(range(2, 24)))
    return _checkpoint(replace(config, feed_forward=7168, taps=3, routing=routing))


def active_bytes(checkpoint: Checkpoint) -> int:
    """Of the weights that one token reads. The embedding is also the head."""
    routing = checkpoint.config.routing
    share = routing.taken / routing.experts if routing else 1
    tensors = checkpoint.tensors.items()
    return math.ceil(sum(t.nbytes * (share if "_exps" in name else 1) for name, t in tensors))
