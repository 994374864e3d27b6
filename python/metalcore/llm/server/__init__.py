"""OpenAI's API over a model, as an ASGI application. It needs the `serve` extra."""

from metalcore.llm.server.application import application

__all__ = ["application"]
