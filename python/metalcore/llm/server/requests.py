"""Reads a request's body, and makes the generations that it asks for."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from starlette.requests import Request

from metalcore.llm.checks import boolean, number, whole_number
from metalcore.llm.errors import ContextError
from metalcore.llm.generation import Generation
from metalcore.llm.model import Model
from metalcore.llm.options import NAMES, NOT_FOR_TEMPLATES, TOOL_NAMES
from metalcore.llm.server.errors import Refusal

Body = dict[str, Any]

MOST_CHOICES = 16
_MOST_BIASES = 4096
_BODY_SECONDS = 30
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_SAMPLING = tuple(name for name in NAMES if name not in ("prompt_logprobs", "shift"))
_IGNORED = {
    *("user", "safety_identifier", "metadata", "service_tier"),
    *("prompt_cache_key", "prompt_cache_retention"),
}
"""They could not change a reply."""
_ONLY = {
    "response_format": {"type": "text"},
    "modalities": ["text"],
    "store": False,
    "best_of": 1,
    "suffix": "",
}
_COMMON = {"model", "n", "stream", "stream_options", *_SAMPLING, *_IGNORED, *_ONLY}
_CHAT = _COMMON | {
    *("messages", "max_completion_tokens", "top_logprobs", *TOOL_NAMES),
    *("chat_template_kwargs", "reasoning_effort"),
}
_TEXT = _COMMON | {"prompt", "echo"}


@dataclass
class Job:
    generations: list[Generation]
    """`n` for each prompt in turn."""
    n: int
    stream: bool
    usage: bool
    """Whether a stream ends with it."""
    logprobs: bool
    echoes: list[tuple[str, list[int]]]
    """What each choice starts with, as text and as tokens."""


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


async def read_body(request: Request, limit: int) -> Body:
    """Without its null fields."""
    too_large = Refusal(
        413, f"expected a body of at most {limit:,} bytes, got more", code="request_too_large"
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    data = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                data += chunk
                if len(data) > limit:
                    raise too_large
    except TimeoutError:
        message = f"expected the whole body within {_BODY_SECONDS} seconds"
        raise Refusal(408, message, headers={"Connection": "close"}) from None
    try:
        body = json.loads(data, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"expected a body of JSON in UTF-8, got: {error}") from None
    if not isinstance(body, dict):
        raise Refusal(400, f"expected a JSON object for the body, got {body!r:.60}")
    return {name: value for name, value in body.items() if value is not None}


def _prompts(body: Body) -> list[Any]:
    prompt = body.get("prompt")
    several = isinstance(prompt, list) and prompt and isinstance(prompt[0], str | list)
    return list(body["prompt"]) if several else [prompt]


def choices(body: Body, chat: bool) -> int:
    """How many replies it asks for. It refuses fields that would be silently lost."""
    for name, value in body.items():
        if name not in (_CHAT if chat else _TEXT):
            message = f"expected only supported parameters, got {name!r:.60}"
            raise Refusal(400, message, code="unsupported_parameter", param=name[:60])
        if value != _ONLY.get(name, value):
            message = f"expected {json.dumps(_ONLY[name])} for {name}, got {value!r:.60}"
            raise Refusal(400, message, code="unsupported_value", param=name)
    if (needed := "messages" if chat else "prompt") not in body:
        message = f"expected the parameter {needed!r}, got none"
        raise Refusal(400, message, code="missing_required_parameter", param=needed)
    n = body.get("n", 1)
    if type(n) is not int or not 1 <= n <= MOST_CHOICES:
        raise Refusal(400, f"expected n from 1 to {MOST_CHOICES}, got {n!r:.60}", param="n")
    return n * len(_prompts(body))


def _object(body: Body, name: str) -> Body:
    if not isinstance(value := body.get(name, {}), dict):
        raise Refusal(400, f"expected an object for {name}, got {value!r:.60}", param=name)
    return value


def _chat(model: Model, body: Body, options: Body) -> Callable[..., Generation]:
    for message in body["messages"] if isinstance(body["messages"], list) else ():
        if isinstance(message, dict) and (role := message.get("role")) not in _ROLES:
            words = f"expected a role among {', '.join(_ROLES)}, got {role!r:.60}"
            raise Refusal(400, words, param="messages")
    asked = boolean("chat", "logprobs", options.pop("logprobs", False))
    if asked:
        options["logprobs"] = whole_number("chat", "top_logprobs", body.get("top_logprobs", 0))
    elif body.get("top_logprobs"):
        raise Refusal(400, "expected logprobs to be true with top_logprobs", param="top_logprobs")
    if "max_completion_tokens" in body:
        options["max_tokens"] = body["max_completion_tokens"]
    template = _object(body, "chat_template_kwargs")
    if "reasoning_effort" in body:
        template["reasoning_effort"] = body["reasoning_effort"]
    if clashes := template.keys() & NOT_FOR_TEMPLATES:
        words = f"expected options of the model's template, got {min(clashes)!r}"
        raise Refusal(400, words, param="chat_template_kwargs")
    tools = {name: body[name] for name in TOOL_NAMES if name in body}
    return partial(model.chat, body["messages"], split_reasoning=True, **tools, **template)


def _echo(model: Model, prompt: str | list[int]) -> tuple[str, list[int]]:
    if isinstance(prompt, str):
        return prompt, model.tokenize(prompt)
    return model.detokenize(prompt), prompt


def _job(model: Model, body: Body, chat: bool, defaults: Mapping[str, Any], caller: int) -> Job:
    operation = "chat" if chat else "generate"
    options = {**defaults, **{name: body[name] for name in _SAMPLING if name in body}}
    biases = _object(body, "logit_bias").items()
    if len(biases) > _MOST_BIASES:
        words = f"expected at most {_MOST_BIASES} ids in logit_bias, got {len(biases)}"
        raise Refusal(400, words, param="logit_bias")
    options["logit_bias"] = {
        int(id) if id.isdecimal() else id: number(operation, "a logit_bias", bias, -100, 100)
        for id, bias in biases
    }
    if not isinstance(salt := options.get("cache_salt", ""), str) or len(salt) > 1024:
        raise Refusal(400, "expected a short string for cache_salt", param="cache_salt")
    options["cache_salt"] = f"{caller} {salt}"
    if options.get("top_k") == -1:
        options["top_k"] = 0
    if (seed := options.pop("seed", None)) is not None:
        seed = whole_number(operation, "seed", seed, -(2**63), 2**64) % 2**64
    stream = boolean(operation, "stream", body.get("stream", False))
    usage = _object(body, "stream_options").get("include_usage") or False
    usage = boolean(operation, "include_usage", usage)

    n, prompts = body.get("n", 1), _prompts(body)
    if chat:
        starts = [_chat(model, body, options)]
    else:
        starts = [partial(model.generate, prompt) for prompt in prompts]
    options.setdefault("max_tokens", None if chat else 16)
    seeds = [None if seed is None else seed + (choice << 64) for choice in range(n)]
    echo = boolean(operation, "echo", body.get("echo", False))
    options["prompt_logprobs"] = echo and "logprobs" in options
    generations = [start(**options, seed=each) for start in starts for each in seeds]
    echoed = [_echo(model, prompt) if echo else ("", []) for prompt in prompts]
    echoes = [each for each in echoed for _ in seeds]
    return Job(generations, n, stream, usage, "logprobs" in options, echoes)


def prepare(model: Model, body: Body, chat: bool, defaults: Mapping[str, Any], caller: int) -> Job:
    """Checks and tokenizes, and computes nothing. Callers never share a page of the cache."""
    try:
        return _job(model, body, chat, defaults, caller)
    except ContextError as error:
        param = "messages" if chat else "prompt"
        raise Refusal(400, str(error), code="context_length_exceeded", param=param) from None
    except (RecursionError, TypeError, ValueError) as error:
        raise Refusal(400, str(error)) from None
