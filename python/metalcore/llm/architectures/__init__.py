"""The architectures, by the name that GGUF files give them."""

from collections.abc import Callable

from metalcore.llm.architectures import gemma, gpt2, gpt_oss, lfm2, llama, phi3, qwen2, qwen3
from metalcore.llm.layers import Decoder
from metalcore.llm.weights import WeightLoader

ARCHITECTURES: dict[str, Callable[[WeightLoader], Decoder]] = {
    "gemma2": gemma.build,
    "gemma3": gemma.build,
    "gpt-oss": gpt_oss.build,
    "gpt2": gpt2.build,
    "lfm2": lfm2.build,
    "lfm2moe": lfm2.build,
    "llama": llama.build,
    "phi3": phi3.build,
    "qwen2": qwen2.build,
    "qwen3": qwen3.build,
    "qwen3moe": qwen3.build,
    "smollm3": llama.build,
}
