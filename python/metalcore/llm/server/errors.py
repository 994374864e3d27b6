"""Refusals, in OpenAI's shape."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping

from starlette.responses import Response

from metalcore.runtime import OutOfMemoryError

_KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_log = logging.getLogger("metalcore.llm.server")


def encoded(value: object) -> bytes:
    """In ASCII, so that no character of a reply can end the line of an event."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encoded(value), status, headers, "application/json")


class Refusal(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        kind = "server_error" if status >= 500 else _KINDS.get(status, "invalid_request_error")
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}
        self._status, self._headers = status, headers

    def response(self) -> Response:
        return json_response(self.body, self._status, self._headers)


def failure(error: BaseException) -> Refusal:
    """The log gets the cause. A client does not, since a step that failed was others' too."""
    _log.error("a reply failed", exc_info=error)
    if isinstance(error, OutOfMemoryError):
        return Refusal(503, "the device ran out of memory", code="out_of_memory")
    return Refusal(500, "the model failed to reply; the server's log says why")
