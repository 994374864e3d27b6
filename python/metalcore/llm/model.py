"""A language model: text in, text out."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metalcore.llm import generation
from metalcore.llm.architectures import ARCHITECTURES
from metalcore.llm.batching import sequence
from metalcore.llm.batching.sampler import Rule
from metalcore.llm.batching.scheduler import Activity, Scheduler
from metalcore.llm.batching.turns import Turns
from metalcore.llm.checks import boolean, utf8, whole_number
from metalcore.llm.errors import ContextError
from metalcore.llm.files.checkpoint import Checkpoint, Config
from metalcore.llm.files.locate import open_checkpoint
from metalcore.llm.generation import Generation
from metalcore.llm.network import Network, free_bytes, load_network
from metalcore.llm.options import NAMES, Options
from metalcore.llm.text.chat import Chat
from metalcore.llm.text.replies import Reply
from metalcore.llm.text.stream import token_bytes
from metalcore.llm.text.tokenizer import Tokenizer
from metalcore.runtime import Device
from metalcore.runtime import device as find_device
from metalcore.runtime.grids import divide_up

__all__ = ["Model", "load"]

_AUTO_CONTEXTS = 16


def load(
    path_or_repo: str | os.PathLike[str],
    device: Device | str | None = None,
    context: int | None = None,
    *,
    quantize: str | None = None,
    kv_cache: str = "f16",
    cache_tokens: int | Literal["auto"] | None = None,
    revision: str | None = None,
) -> Model:
    """Opens a GGUF file, a Hugging Face folder, or a repository such as `"owner/name"` or its URL.

    `context` is the most tokens in one text: by default 4,096, or what the model was trained on if
    that is less. `quantize`, `"q4_0"` or `"q8_0"`, rounds weights that are not yet quantised.
    All texts share a cache of `cache_tokens`, by default one context; `"auto"` is 16, as far as half
    the free memory holds them. `kv_cache="q8_0"` nearly halves its bytes.
    """
    if not isinstance(path_or_repo, str | os.PathLike):
        raise TypeError(f"load: expected a path or a repository, got {type(path_or_repo).__name__}")
    if context is not None:
        whole_number("load", "context", context, 1)
    if cache_tokens not in (None, "auto"):
        whole_number("load", "cache_tokens", cache_tokens, 1)
    chosen = device if isinstance(device, Device) else find_device(device)
    checkpoint = open_checkpoint(path_or_repo, list(ARCHITECTURES), revision)
    return Model(checkpoint, chosen, context, quantize, kv_cache, cache_tokens)


def _pages(network: Network, tokens: int | Literal["auto"] | None) -> int:
    if tokens == "auto":
        fitting = free_bytes(network.device) // 2 // network.page_bytes * network.page_tokens
        tokens = max(min(_AUTO_CONTEXTS * network.context, fitting), network.context)
    elif tokens is not None and tokens < network.context:
        raise ValueError(
            f"load: expected cache_tokens of at least the context, {network.context}, got {tokens}"
        )
    # One more keeps the end of a prompt while its reply is written.
    return divide_up(int(tokens or network.context), network.page_tokens) + 1


class Model:
    """From `load`. Any thread may use it, and generations that overlap share its steps."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: Device,
        context: int | None = None,
        quantize: str | None = None,
        kv_cache: str = "f16",
        cache_tokens: int | Literal["auto"] | None = None,
    ) -> None:
        network = load_network(
            checkpoint, device, context=context, quantize=quantize, kv_cache=kv_cache
        )
        self.config: Config = network.config
        self.device = network.device
        self.context = network.context
        """The most tokens in one text."""
        self.page_tokens = network.page_tokens
        """The cache is handed out in pages of this many."""
        self._name = checkpoint.name
        self._make_tokenizer = checkpoint.tokenizer
        self._turns = Turns(Scheduler(network, _pages(network, cache_tokens)))
        self.weight_bytes = network.weight_bytes
        self.cache_bytes = self._turns.scheduler.engine.cache_bytes

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = self._make_tokenizer()
        self._make_tokenizer = lambda: tokenizer  # The first holds the vocabulary a second time.
        return tokenizer

    @cached_property
    def _chat(self) -> Chat:
        return Chat(self._tokenizer)

    def _ids(self, operation: str, ids: ArrayLike | Iterable[int]) -> list[int]:
        try:
            array = np.asarray(ids)
        except ValueError:  # Lists of unequal lengths.
            array = np.empty(())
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
            raise ContextError(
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

    def tokenize_chat(
        self,
        messages: Sequence[Mapping[str, object]],
        *,
        tools: Sequence[Mapping[str, object]] | None = None,
        tool_choice: str | Mapping[str, object] | None = None,
        **template_options: object,
    ) -> list[int]:
        """The prompt that `chat` makes of these."""
        return self._chat.prompt(messages, tools, tool_choice, template_options).ids

    def detokenize(self, ids: ArrayLike) -> str:
        """The text of `ids`, with special tokens spelled out."""
        return self._tokenizer.decode(self._ids("detokenize", ids))

    def token_bytes(self, id: int) -> bytes:
        """What one token adds to a text, in UTF-8. It may be a part of a character."""
        return token_bytes(self._tokenizer, *self._ids("token_bytes", [id]))

    def logits(self, ids: ArrayLike) -> NDArray[np.float32]:
        """[tokens, vocabulary]: row i scores what follows `ids[: i + 1]`, from an empty context."""
        prompt = self._prompt("logits", ids)
        with self._turns.alone() as scheduler:
            return scheduler.logits(prompt)

    def warm_up(self, progress: Callable[[int, int], object] | None = None) -> None:
        """Compiles the kernels now, which otherwise happens during the first tokens.

        `progress` is told how many of its stages are done, and how many there are.
        """
        with self._turns.alone() as scheduler:
            scheduler.warm_up(progress)

    def activity(self) -> Activity:
        """How many generations run and wait, and how much of the cache they hold."""
        with self._turns.alone() as scheduler:
            scheduler.sweep()
            return scheduler.activity()

    def _start(
        self, operation: str, ids: ArrayLike, options: Options, reply: Reply | None, one_call: bool
    ) -> Generation:
        tokenizer = self._tokenizer
        prompt = self._prompt(operation, ids) or self._prompt(operation, [tokenizer.start])
        room = math.inf if options.shift else self.context - len(prompt)
        most = room if options.max_tokens is None else min(options.max_tokens, room)
        rule = Rule(options, prompt, self.config.vocabulary)
        written = sequence.Sequence(prompt, rule, most, tokenizer.stops, options)
        return Generation(self._turns, written, options, tokenizer, reply, one_call)

    def generate(
        self, prompt: str | ArrayLike, max_tokens: int | None = 256, **options: Any
    ) -> Generation:
        """Continues a text or a list of ids, to its end, to `max_tokens`, or to a full context.

        The options are `temperature=0.8` (0 always takes the likeliest token), `top_k=40`,
        `top_p=0.95`, `min_p=0`, `repetition_penalty=1`, `presence_penalty=0`, `frequency_penalty=0`,
        `logit_bias`, `seed`, `stop`, `logprobs`, `prompt_logprobs`, `cache_salt`, and `shift`, with
        which a full context drops its older half, even the prompt's, and goes on.
        """
        if unknown := options.keys() - NAMES:
            raise TypeError(
                f"generate: expected options among {', '.join(NAMES)}, got {min(unknown)}"
            )
        checked = Options("generate", self.config.vocabulary, max_tokens, **options)
        ids = self._encode("generate", prompt) if isinstance(prompt, str) else prompt
        return self._start("generate", ids, checked, None, False)

    def chat(
        self,
        messages: Sequence[Mapping[str, object]],
        max_tokens: int | None = 256,
        *,
        tools: Sequence[Mapping[str, object]] | None = None,
        tool_choice: str | Mapping[str, object] | None = None,
        parallel_tool_calls: bool = True,
        split_reasoning: bool = False,
        **options: Any,
    ) -> Generation:
        """Replies to messages such as `{"role": "user", "content": "Hi"}`.

        Messages and the arguments about tools are in OpenAI's forms. With `split_reasoning`, what
        the model thinks first goes to `reasoning` and not to the text. The options are `generate`'s,
        and those of the model's template, such as `enable_thinking`.
        """
        sampling = {name: options.pop(name) for name in NAMES if name in options}
        checked = Options("chat", self.config.vocabulary, max_tokens, **sampling)
        one_call = not boolean("chat", "parallel_tool_calls", parallel_tool_calls)
        one_call |= tool_choice not in (None, "auto", "required")
        splits = boolean("chat", "split_reasoning", split_reasoning)
        ids, reply = self._chat.prompt(messages, tools, tool_choice, options, splits)
        return self._start("chat", ids, checked, reply, one_call)

    def finish(self, generations: Iterable[Generation]) -> list[Generation]:
        """Runs generations of this model to their ends, all at once, and returns them."""
        given = list(generations)
        for each in given:
            if not isinstance(each, Generation) or each._turns is not self._turns:
                raise TypeError(f"finish: expected generations of this model, got {each!r:.60}")
        generation.finish(given)
        return given

    def __repr__(self) -> str:
        return (
            f"<Model {self._name!r}: {self.config.architecture}, {self.weight_bytes / 1e6:,.0f} MB, "
            f"context {self.context}, on {self.device.name}>"
        )
