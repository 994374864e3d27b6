"""The routes and the queue."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from metalcore.llm.checks import whole_number
from metalcore.llm.model import Model
from metalcore.llm.server import requests
from metalcore.llm.server.answer import Answer
from metalcore.llm.server.errors import Refusal, failure, json_response
from metalcore.llm.server.guards import guarded

_LEAST_BODY, _BYTES_A_TOKEN = 1 << 20, 32


class _Server:
    def __init__(
        self, model: Model, names: list[str], queue: int, defaults: dict[str, Any]
    ) -> None:
        self._model, self._names, self._defaults = model, names, defaults
        self._queue, self._queued = queue, 0
        self._limit = max(_LEAST_BODY, _BYTES_A_TOKEN * model.context)
        self._created = int(time.time())

    def _require_name(self, name: object) -> None:
        if name not in self._names:
            message = f"expected the model {self._names[0]!r}, got {name!r:.80}"
            raise Refusal(404, message, code="model_not_found", param="model")

    async def models(self, request: Request) -> Response:
        card = {"id": self._names[0], "object": "model", "created": self._created}
        card |= {"owned_by": "metalcore", "max_model_len": self._model.context}
        if "name" not in request.path_params:
            return json_response({"object": "list", "data": [card]})
        self._require_name(request.path_params["name"])
        return json_response(card)

    async def health(self, _: Request) -> Response:
        activity = await asyncio.to_thread(self._model.activity)
        memory = self._model.device.memory()
        held = {"device_bytes": memory.active + memory.cached}
        return json_response({"queued": self._queued, **activity._asdict(), **held})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            body = await requests.read_body(Request(scope, receive), self._limit)
            self._require_name(body.get("model", self._names[0]))
            chat = scope["path"].endswith("/chat/completions")
            count = self._enqueue(requests.choices(body, chat))
            try:
                job = await asyncio.to_thread(
                    requests.prepare, self._model, body, chat, self._defaults, scope["caller"]
                )
                await Answer(self._model, self._names[0], job, chat)(scope, receive, send)
            finally:
                self._queued -= count

    def _enqueue(self, count: int) -> int:
        if count > self._queue:
            raise Refusal(400, f"expected at most {self._queue} choices in all, got {count}")
        if self._queued + count > self._queue:
            message = f"the queue of {self._queue} replies is full; try again soon"
            raise Refusal(429, message, code="queue_full", headers={"Retry-After": "1"})
        self._queued += count
        return count


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.scope['path']:.80}"
        error = Refusal(error.status_code, message, headers=error.headers)
    return (error if isinstance(error, Refusal) else failure(error)).response()


def application(
    model: Model,
    name: str,
    *,
    aliases: Collection[str] = (),
    api_keys: Collection[str] = (),
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
    queue: int = 128,
    **defaults: Any,
) -> ASGIApp:
    """Serves `model` as `name`, which requests may also call by one of `aliases`.

    With `api_keys`, a request needs one of them. `hosts` are the names that it answers to besides
    `localhost` and its own address, and `origins` the web pages that may call it. `queue` is the most
    replies that run or wait. `defaults` are options of `generate`, for requests that leave them out.
    """
    model.generate([0], **defaults)  # Refuses bad ones now.
    server = _Server(model, [name, *aliases], whole_number("serve", "queue", queue, 1), defaults)
    routes = [
        Route("/v1/chat/completions", server, methods=["POST"]),
        Route("/v1/completions", server, methods=["POST"]),
        Route("/v1/models", server.models),
        Route("/v1/models/{name:path}", server.models),
        Route("/health", server.health),
    ]
    handlers = dict.fromkeys([Refusal, HTTPException, Exception], _refused)
    return guarded(Starlette(routes=routes, exception_handlers=handlers), api_keys, hosts, origins)
