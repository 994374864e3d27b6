"""The RoPE keys of a config.json."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.files.checkpoint import FileSettings
from metalcore.llm.rotary import Rotary, yarn_magnitude

_ORIGINAL = "original_max_position_embeddings"


def _rope_settings(config: FileSettings, layer_type: str | None) -> FileSettings:
    """They are in three places. With `layer_type`, each type of layer has its own."""
    current: dict[str, Any] = config.get("rope_parameters", dict, {})
    older, base = config.get("rope_scaling", dict, {}), config.number("rope_theta", 1e4)
    if layer_type is not None:
        current = FileSettings(config.path, current).get(layer_type, dict, {})
        if layer_type == "sliding_attention":
            older, base = {}, config.number("rope_local_base_freq")
        current, older = current | older, {}
    group, values = ("rope_scaling", older) if older else ("rope_parameters", current)
    if any(isinstance(value, dict) for value in values.values()):
        raise config.error(group, "one set of values for all layers")
    if not values:
        values = config.get("default_rope_parameters", dict, {})
    values = {
        "rope_type": values.get("type"),
        "rope_theta": base,
        "partial_rotary_factor": config.values.get("partial_rotary_factor"),
        **values,
    }
    # rope_scaling hides all of rope_parameters, which whoever adds it to a file does not expect.
    if current.get("rope_theta", values["rope_theta"]) != values["rope_theta"]:
        raise config.error(group, f"the rope_theta of rope_parameters, {current['rope_theta']},")
    if _ORIGINAL in config.values:
        values[_ORIGINAL] = config.count(_ORIGINAL)
    if config.values["model_type"] == "phi3" and values["rope_type"] in ("su", "yarn"):
        values["rope_type"] = "longrope"
    return FileSettings(config.path, values)


def _yarn(rotary: Rotary, rope: FileSettings, context: int, longest: int) -> Rotary:
    factor = rope.number("factor", longest / context)
    slow, fast = rope.nonzero("beta_slow", 1), rope.nonzero("beta_fast", 32)
    whole = bool(rope.values.get("truncate", True))
    rotary = rotary.yarn(factor, context, slow, fast, whole)
    if rope.values.get("mscale") and rope.values.get("mscale_all_dim"):
        above, below = (
            yarn_magnitude(factor, rope.number(k)) for k in ("mscale", "mscale_all_dim")
        )
        rotary = replace(rotary, magnitude=above / below)
    return replace(rotary, magnitude=rope.number("attention_factor", rotary.magnitude))


def _factors(rope: FileSettings, key: str, count: int) -> NDArray[np.float64]:
    items = rope.get(key, list)
    if len(items) != count or not all(isinstance(x, int | float) and x > 0 for x in items):
        raise rope.error(key, f"{count} positive numbers")
    return np.array(items, np.float64)


def _long(rotary: Rotary, rope: FileSettings, context: int, longest: int) -> Rotary:
    short, long = (
        _factors(rope, f"{k}_factor", len(rotary.frequencies)) for k in ("short", "long")
    )
    factor = max(rope.number("factor", longest / context), 1)
    usual = math.sqrt(1 + math.log(factor) / math.log(max(context, 2)))
    return replace(
        rotary.long(context, short, long), magnitude=rope.number("attention_factor", usual)
    )


def rotary_of(config: FileSettings, size: int, layer_type: str | None) -> Rotary:
    rope = _rope_settings(config, layer_type)
    if config.values["model_type"] != "phi3":
        # In the others transformers turns the whole head whatever this says, or fails.
        rope.only({"partial_rotary_factor": (1,)})
    turning = int(size * rope.number("partial_rotary_factor", 1))
    if not 2 <= turning <= size:
        raise rope.error("partial_rotary_factor", f"a share of 2 to {size} elements")
    rotary = Rotary.of(rope.number("rope_theta"), turning, split=True)
    kind = rope.get("rope_type", str, "default")
    if kind == "default":
        return rotary
    if kind == "linear":
        return rotary.divided(rope.number("factor"))
    if kind not in ("llama3", "yarn", "longrope"):
        raise rope.error("rope_type", "default, linear, llama3, yarn or longrope")
    longest = config.count("max_position_embeddings")
    context = rope.count(_ORIGINAL, longest)
    if kind != "llama3":
        return (_yarn if kind == "yarn" else _long)(rotary, rope, context, longest)
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if high < low:
        raise rope.error("high_freq_factor", f"at least low_freq_factor, {low},")
    return rotary.llama3(rope.number("factor"), context, low, high)


def longest_context(config: FileSettings) -> int:
    """Whoever adds YaRN to a file leaves max_position_embeddings as it was."""
    longest = config.count("max_position_embeddings")
    by_type = config.values["model_type"] == "gemma3_text"
    rope = _rope_settings(config, "full_attention" if by_type else None)
    if rope.values["rope_type"] != "yarn":
        return longest
    return max(longest, int(rope.number("factor", 1) * rope.count(_ORIGINAL, longest)))
