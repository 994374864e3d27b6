"""Serves a language model over OpenAI's API: /v1/chat/completions, /v1/completions and /v1/models.

The options of sampling are for requests that leave theirs out.
"""

import argparse
import ipaddress
import os
import socket
from pathlib import Path

import metalcore as mc
from metalcore.cli import writing
from metalcore.llm.checks import whole_number

_KEY = "METALCORE_API_KEY"
_GRACE_SECONDS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    writing.add_model(parser)
    add = parser.add_argument
    add("--name", help="what requests call the model; default: its repository, or its file's name")
    add("--host", default="127.0.0.1", help="the address to listen on; default: %(default)s")
    add("--port", type=int, default=8000, help="0 takes a free one; default: %(default)s")
    for flag, metavar, about in (
        ("--api-key", "KEY", f"a key that requests need; default: ${_KEY}"),
        ("--allow-host", "NAME", "another name that clients call this machine by"),
        ("--allow-origin", "URL", "a web page that may call the server"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=f"{about}; repeatable")
    add("--no-api-key", action="store_true", help="let anyone on the network in")
    add(
        "--queue",
        type=int,
        default=128,
        metavar="N",
        help="the most replies that run or wait; default: %(default)s",
    )
    add(
        "--cache-tokens",
        type=int,
        metavar="TOKENS",
        help="shared by all replies; default: 16 contexts, as far as half the free memory holds them",
    )


def _bound(host: str, port: int, protected: bool) -> socket.socket:
    port = whole_number("serve", "--port", port, 0, 65535)
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0])
        if not protected and not ipaddress.ip_address(address[0]).is_loopback:
            raise ValueError(
                f"expected --api-key or ${_KEY} with --host {host}, which other machines can reach, "
                "got neither. --no-api-key lets anyone in."
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise OSError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def _name(source: str) -> str:
    from metalcore.llm.files.hub import address_of

    path = Path(source).expanduser()
    address = None if path.exists() else address_of(source)
    return address.repository if address else Path(os.path.abspath(path)).name.removesuffix(".gguf")


def run(args: argparse.Namespace) -> int:
    try:
        import uvicorn

        from metalcore.llm.server import application
    except ModuleNotFoundError as error:
        raise mc.Error(f"needs {error.name}. Install metalcore with its `serve` extra.") from None

    keys = args.api_key or ([os.environ[_KEY]] if _KEY in os.environ else [])
    if keys and args.no_api_key:
        raise ValueError("expected a key or --no-api-key, got both")
    with _bound(args.host, args.port, bool(keys) or args.no_api_key) as listener:
        model = writing.load(args, "auto" if args.cache_tokens is None else args.cache_tokens)
        name = args.name or _name(args.model)
        app = application(
            model,
            name,
            aliases=[args.model],
            api_keys=keys,
            hosts=[args.host, *args.allow_host],
            origins=args.allow_origin,
            queue=args.queue,
            **writing.sampling(args),
        )
        writing.warm_up(model)
        listener.listen()
        host, port = listener.getsockname()[:2]
        writing.note(
            f"serving {name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1, on "
            f"{model.device.name}, with a cache of {model.activity().cache_tokens:,} tokens"
        )
        config = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        try:
            uvicorn.Server(config).run([listener])
        finally:
            model.activity()  # Waits for a step that is under way.
    return 0
