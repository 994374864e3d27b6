"""A language model: text in, text out."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metalcore.llm.architectures import ARCHITECTURES
from metalcore.llm.checks import utf8, whole_number
from metalcore.llm.files.checkpoint import Checkpoint, Config
from metalcore.llm.files.locate import open_checkpoint
from metalcore.llm.generation import Generation, OneSequence, Session
from metalcore.llm.network import load_network
from metalcore.llm.sampling import Sampler
from metalcore.llm.text.chat import Chat
from metalcore.llm.text.tokenizer import Tokenizer
from metalcore.runtime import Device
from metalcore.runtime import device as find_device

__all__ = ["Model", "load"]

Message = Mapping[str, object]

_LONGEST_CONTEXT = 2**24


def load(
    path_or_repo: str | os.PathLike[str],
    device: Device | str | None = None,
    context: int | None = None,
    *,
    quantize: str | None = None,
) -> Model:
    """Opens a GGUF file, a Hugging Face folder, or a repository such as `"owner/name"`.

    `context` is the most tokens that the model holds: by default 4,096, or what it was trained on
    if that is less. `quantize`, `"q4_0"` or `"q8_0"`, rounds weights that are not yet quantised.
    """
    if not isinstance(path_or_repo, str | os.PathLike):
        raise TypeError(f"load: expected a path or a repository, got {type(path_or_repo).__name__}")
    if context is not None and whole_number("load", "context", context, 1) > _LONGEST_CONTEXT:
        raise ValueError(f"load: expected a context of at most {_LONGEST_CONTEXT}, got {context}")
    chosen = device if isinstance(device, Device) else find_device(device)
    return Model(open_checkpoint(path_or_repo, list(ARCHITECTURES)), chosen, context, quantize)


class Model:
    """From `load`. Any thread may use it; generations that overlap take turns on its one context."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: Device,
        context: int | None = None,
        quantize: str | None = None,
    ) -> None:
        self.config: Config = checkpoint.config
        self.device = device
        network = load_network(checkpoint, device, context=context, quantize=quantize)
        self.context = network.context
        """The most tokens that the model holds."""
        self._name = checkpoint.name
        self._make_tokenizer = checkpoint.tokenizer
        self._session = Session(OneSequence(network))
        self.weight_bytes = network.weight_bytes
        self.cache_bytes = self._session.engine.cache_bytes

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = self._make_tokenizer()
        del self._make_tokenizer  # It holds the vocabulary a second time.
        return tokenizer

    def _ids(self, operation: str, ids: ArrayLike | Iterable[int]) -> list[int]:
        array = np.asarray(ids)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise TypeError(f"{operation}: expected a list of token ids, got {ids!r:.60}")
        outside = array[(array < 0) | (array >= self.config.vocabulary)] if array.size else array
        if outside.size:
            raise ValueError(
                f"{operation}: expected token ids from 0 to {self.config.vocabulary - 1}, "
                f"got {outside[0]}"
            )
        return list(array.tolist())

    def _prompt(self, operation: str, ids: ArrayLike) -> list[int]:
        checked = self._ids(operation, ids)
        if len(checked) > self.context:
            raise ValueError(
                f"{operation}: the prompt is longer than the context: expected at most "
                f"{self.context} tokens, got {len(checked)}. Load the model with a larger context."
            )
        return checked

    def tokenize(self, text: str) -> list[int]:
        """The ids of `text`, between the start and end tokens if the model adds them to every text."""
        if not isinstance(text, str):
            raise TypeError(f"tokenize: expected a str, got {type(text).__name__}")
        return self._encode("tokenize", text)

    def _encode(self, operation: str, text: str) -> list[int]:
        tokenizer = self._tokenizer
        ids = tokenizer.encode(utf8(operation, "the text", text))
        return tokenizer.prefix + ids + tokenizer.suffix

    def tokenize_chat(self, messages: Sequence[Message]) -> list[int]:
        """The prompt that `chat` makes of `messages`."""
        return Chat(self._tokenizer).prompt(messages, None, None, {}).ids

    def detokenize(self, ids: ArrayLike) -> str:
        """The text of `ids`, with special tokens spelled out."""
        return self._tokenizer.decode(self._ids("detokenize", ids))

    def logits(self, ids: ArrayLike) -> NDArray[np.float32]:
        """[tokens, vocabulary]: row i scores what follows `ids[: i + 1]`, from an empty context."""
        prompt = self._prompt("logits", ids)
        rows = np.empty((len(prompt), self.config.vocabulary), np.float32)
        with self._session.lock:
            self._session.held = None
            self._session.engine.rewind(0)
            self._session.engine.prefill(prompt, rows)
        return rows

    def warm_up(self) -> None:
        """Compiles the kernels now, which otherwise happens during the first tokens."""
        with self._session.lock:
            self._session.held = None
            self._session.engine.warm_up()

    def _start(
        self, operation: str, ids: ArrayLike, max_tokens: int | None, sampler: Sampler, shift: bool
    ) -> Generation:
        if max_tokens is not None:
            max_tokens = whole_number(operation, "max_tokens", max_tokens)
        if not isinstance(shift, bool | np.bool_):
            raise TypeError(f"{operation}: expected True or False for shift, got {shift!r}")
        tokenizer = self._tokenizer
        prompt = self._prompt(operation, ids) or self._prompt(operation, [tokenizer.start])
        is_chat = operation == "chat"
        return Generation(self._session, tokenizer, prompt, max_tokens, sampler, is_chat, shift)

    def generate(
        self,
        prompt: str | ArrayLike,
        max_tokens: int | None = 256,
        *,
        temperature: float = 0.8,
        top_k: int | None = 40,
        top_p: float = 0.95,
        seed: int | None = None,
        shift: bool = False,
    ) -> Generation:
        """Continues a text or a list of ids, to its end, to `max_tokens`, or to a full context.

        A temperature of 0 always takes the likeliest token. `top_k=0` and `top_p=1` keep every
        token. With `shift`, a full context drops its older half, even the prompt's, and goes on.
        """
        sampler = Sampler("generate", temperature, top_k, top_p, seed)
        ids = self._encode("generate", prompt) if isinstance(prompt, str) else prompt
        return self._start("generate", ids, max_tokens, sampler, shift)

    def chat(
        self,
        messages: Sequence[Message],
        max_tokens: int | None = 256,
        *,
        temperature: float = 0.8,
        top_k: int | None = 40,
        top_p: float = 0.95,
        seed: int | None = None,
        shift: bool = False,
    ) -> Generation:
        """Replies to messages such as `{"role": "user", "content": "Hi"}`, sampling as `generate`.

        If they continue the last conversation, only the new part is computed.
        """
        sampler = Sampler("chat", temperature, top_k, top_p, seed)
        return self._start("chat", self.tokenize_chat(messages), max_tokens, sampler, shift)

    def __repr__(self) -> str:
        return (
            f"<Model {self._name!r}: {self.config.architecture}, {self.weight_bytes / 1e6:,.0f} MB, "
            f"context {self.context}, on {self.device.name}>"
        )
