"""Sends a job's replies, whole or as events, for as long as its client stays."""

from __future__ import annotations

import asyncio

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from metalcore.llm.model import Model
from metalcore.llm.server import shapes
from metalcore.llm.server.errors import Refusal, encoded, failure, json_response
from metalcore.llm.server.requests import Job

_EVENTS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


async def _gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class Answer:
    """An ASGI application for one call. However that ends, the job's generations are closed."""

    def __init__(self, model: Model, name: str, job: Job, chat: bool) -> None:
        self._model, self._job = model, job
        self._head = shapes.envelope(name, chat, job.stream)
        kind = shapes.ChatChoice if chat else shapes.TextChoice
        self._choices = [kind(model, job, index) for index in range(len(job.generations))]

    async def _event(self, send: Send, data: bytes) -> None:
        body, more = b"data: %b\n\n" % data, data != b"[DONE]"
        await send({"type": "http.response.body", "body": body, "more_body": more})

    async def _follow(self, choice: shapes.ReplyChoice, send: Send) -> None:
        while await choice.generation.advance_async():
            if self._job.stream and choice.has_news():
                await self._event(send, encoded(self._head | {"choices": [choice.news()]}))

    async def _written(self, receive: Receive, send: Send) -> bool:
        """False if the client left first."""
        readers = [asyncio.create_task(self._follow(choice, send)) for choice in self._choices]
        gone = asyncio.create_task(_gone(receive))
        pending = {*readers, gone}
        try:
            while gone in pending and len(pending) > 1:
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                if errors := [error for task in done if (error := task.exception())]:
                    raise failure(errors[0])
            return gone in pending
        except asyncio.CancelledError:
            raise Refusal(503, "the server is shutting down", code="shutting_down") from None
        finally:
            for task in pending:
                task.cancel()
            for generation in self._job.generations:
                generation.close()

    def _with_usage(self, choices: list[shapes.Json]) -> shapes.Json:
        return self._head | {"choices": choices, "usage": shapes.usage(self._model, self._job)}

    def _whole(self) -> Response:
        return json_response(self._with_usage([choice.news() for choice in self._choices]))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._job.stream:
            if await self._written(receive, send):
                await (await asyncio.to_thread(self._whole))(scope, receive, send)
            return
        await send({"type": "http.response.start", "status": 200, "headers": _EVENTS})
        try:
            if not await self._written(receive, send):
                return
            if self._job.usage:
                await self._event(send, encoded(self._with_usage([])))
        except Refusal as refusal:
            await self._event(send, encoded(refusal.body))
        await self._event(send, b"[DONE]")
