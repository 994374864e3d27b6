"""Replies in OpenAI's shapes, whole or in chunks."""

from __future__ import annotations

import secrets
import time
from typing import Any

from metalcore.llm.batching.sampler import Token
from metalcore.llm.generation import Generation
from metalcore.llm.model import Model
from metalcore.llm.server.requests import Job

Json = dict[str, Any]


class ReplyChoice:
    """Remembers how much of a generation has been sent."""

    def __init__(self, model: Model, job: Job, index: int) -> None:
        self.generation: Generation = job.generations[index]
        self._model, self._job, self._index = model, job, index
        self._sent = {"text": 0, "reasoning": 0, "tool_calls": 0, "logprobs": 0}

    def _new(self, name: str) -> Any:
        value, start = getattr(self.generation, name), self._sent[name]
        self._sent[name] = len(value)
        return value[start:]

    def _spelled(self, id: int, logprob: float | None) -> Json:
        data = self._model.token_bytes(id)
        return {
            "token": data.decode(errors="backslashreplace"),
            "logprob": logprob,
            "bytes": [*data],
        }

    def _logprobs(self, tokens: list[Token]) -> list[Json]:
        return [
            self._spelled(token.id, token.logprob)
            | {"top_logprobs": [self._spelled(*pair) for pair in token.top]}
            for token in tokens
        ]

    def _choice(self, logprobs: Json, **fields: object) -> Json:
        return {
            "index": self._index,
            **fields,
            "logprobs": logprobs if self._job.logprobs else None,
            "finish_reason": self.generation.finish_reason,
        }

    def has_news(self) -> bool:
        grown = (len(getattr(self.generation, name)) > sent for name, sent in self._sent.items())
        return self.generation.finish_reason is not None or any(grown)

    def news(self) -> Json:
        """All that has come since the last call."""
        raise NotImplementedError


class ChatChoice(ReplyChoice):
    _opened = False

    def news(self) -> Json:
        stream, first = self._job.stream, self._sent["tool_calls"]
        text, calls = self._new("text"), self._new("tool_calls")
        message: Json = {} if self._opened else {"role": "assistant"}
        if text or not self._opened:
            message["content"] = text or (None if calls else "")
        if reasoning := self._new("reasoning"):
            message["reasoning_content"] = reasoning
        if calls:
            numbered = [{"index": index, **call} for index, call in enumerate(calls, first)]
            message["tool_calls"] = numbered if stream else calls
        self._opened = True
        return self._choice(
            {"content": self._logprobs(self._new("logprobs"))},
            **{"delta" if stream else "message": message},
        )


class TextChoice(ReplyChoice):
    _opened = False
    _offset = 0

    def news(self) -> Json:
        echo, ids = ("", []) if self._opened else self._job.echoes[self._index]
        tokens, offsets = self._logprobs(self._new("logprobs")), []
        if ids and self._job.logprobs:
            scored = self._logprobs(self.generation.prompt_logprobs)
            tokens = [self._spelled(ids[0], None), *scored, *tokens]
        for token in tokens:
            offsets.append(self._offset)
            self._offset += sum(byte & 0xC0 != 0x80 for byte in token["bytes"])
        logprobs = {
            "tokens": [token["token"] for token in tokens],
            "token_logprobs": [token["logprob"] for token in tokens],
            "top_logprobs": [
                {each["token"]: each["logprob"] for each in (*token["top_logprobs"], token)}
                if "top_logprobs" in token
                else None
                for token in tokens
            ],
            "text_offset": offsets,
        }
        self._opened = True
        return self._choice(logprobs, text=echo + self._new("text"))


def envelope(name: str, chat: bool, stream: bool) -> Json:
    kind = "chat.completion" + ".chunk" * stream if chat else "text_completion"
    id = f"{'chatcmpl' if chat else 'cmpl'}-{secrets.token_hex(12)}"
    return {"id": id, "object": kind, "created": int(time.time()), "model": name}


def usage(model: Model, job: Job) -> Json:
    """Cached tokens are told in whole pages. Told exactly, they would let a caller spell out another's
    prompt a token at a time."""
    firsts, page = job.generations[:: job.n], model.page_tokens
    prompt = sum(each.prompt_tokens for each in firsts)
    written = sum(len(each.ids) for each in job.generations)
    cached = sum(each.cached_tokens // page * page for each in firsts)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": written,
        "total_tokens": prompt + written,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
