"""Decides who may ask: which hosts, which web pages, and with which keys."""

from __future__ import annotations

import hmac
import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from metalcore.llm.server.errors import Refusal

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII)
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/\s*]+")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _host(given: str) -> str | None:
    match = _HOST.fullmatch(given.lower())
    return match and (match[1] or match[2])


def _checked_host(given: str) -> str:
    if (host := _host(given) or _host(f"[{given}]")) is None:
        raise ValueError(f"serve: expected a host such as models.example, got {given!r}")
    return host


def _checked_origin(given: str) -> str:
    origin = given.lower().removesuffix("/")
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise ValueError(f"serve: expected an origin such as http://localhost:3000, got {given!r}")
    return origin


class _Callers:
    """A web page can make a browser send requests to any address, under the page's own host name
    too. So both the host and the origin have to be known."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], origins: Collection[str]) -> None:
        self._app, self._hosts, self._origins = app, {*_LOOPBACK, *hosts}, origins

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host, origin = ",".join(headers.getlist("host")), ",".join(headers.getlist("origin"))
        address = (scope.get("server") or [""])[0].removeprefix("::ffff:")
        if _host(host) not in {*self._hosts, address}:
            message = (
                f"expected this server's own name for Host, got {host!r:.80}. See --allow-host."
            )
            return Refusal(403, message, code="host_not_allowed")
        if "origin" in headers and origin not in self._origins and "*" not in self._origins:
            message = f"expected an allowed Origin, got {origin!r:.80}. See --allow-origin."
            return Refusal(403, message, code="origin_not_allowed")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal.response() if refusal else self._app)(scope, receive, send)


class _Keys:
    """Puts the number of the caller's key in the scope, as `caller`."""

    def __init__(self, app: ASGIApp, keys: Collection[str]) -> None:
        for key in keys:
            if not re.fullmatch("[!-~]+", key):
                raise ValueError("serve: expected an API key of printable ASCII with no spaces")
        self._app, self._keys = app, [key.encode() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, matches = self._app, [True]
        if scope["type"] == "http" and self._keys:
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            token = given.strip().encode() if scheme.lower() == "bearer" else b""
            matches = [hmac.compare_digest(token, key) for key in self._keys]
        if any(matches):
            scope = {**scope, "caller": matches.index(True)}
        else:
            app = Refusal(
                401,
                "expected the server's API key, as 'Authorization: Bearer KEY'",
                code="invalid_api_key",
                headers={"WWW-Authenticate": "Bearer"},
            ).response()
        await app(scope, receive, send)


def guarded(
    app: ASGIApp, keys: Collection[str], hosts: Collection[str], origins: Collection[str]
) -> ASGIApp:
    for name, given in (("api_keys", keys), ("hosts", hosts), ("origins", origins)):
        if isinstance(given, str):
            raise TypeError(f"serve: expected a list for {name}, got a str")
    origins = [_checked_origin(origin) for origin in origins]
    # A browser's preflight request carries no key.
    shared = CORSMiddleware(_Keys(app, keys), origins, ["GET", "POST"], allow_headers=["*"])
    return _Callers(shared, [_checked_host(host) for host in hosts], origins)
