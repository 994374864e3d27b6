"""The architectures, by the name that GGUF files and config.json give them."""

from collections.abc import Callable

from metalcore.llm.architectures import lfm2, llama, qwen2, qwen3
from metalcore.llm.layers import Network
from metalcore.llm.weights import Weights

ARCHITECTURES: dict[str, Callable[[Weights], Network]] = {
    "lfm2": lfm2.build,
    "llama": llama.build,
    "qwen2": qwen2.build,
    "qwen3": qwen3.build,
}
