"""Names of models on the Hugging Face Hub, as people type and paste them."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

_URL = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/(.*)", re.IGNORECASE)
_REPOSITORY = r"(?P<repository>\w[\w.-]*/[\w.-]+?)"
_REVISION = r"(?P<revision>refs/(?:pr|convert)/\w+|[^/:@]+)"
_TAG = r"(?::(?P<tag>\w+))?"
_TYPED = re.compile(rf"{_REPOSITORY}{_TAG}(?:@{_REVISION})?(?:/(?P<path>.+\.gguf))?", re.ASCII)
_PASTED = re.compile(
    rf"{_REPOSITORY}{_TAG}(?:/(?:tree|blob|resolve|commit)/{_REVISION}(?:/(?P<path>.+))?)?",
    re.ASCII,
)


class Address(NamedTuple):
    repository: str
    revision: str | None
    folder: str
    """Empty, or with a slash at its end."""
    file: str | None
    """A GGUF file, with its folder."""
    tag: str | None
    """The quantisation that is wanted."""


def address_of(source: str, revision: str | None = None) -> Address | None:
    """Of `owner/name[:TAG][@REVISION][/FILE.gguf]`, or of the URL of a repository, folder or file."""
    shown = None
    if url := _URL.fullmatch(source.strip()):
        parts = urlsplit(f"//hub/{url[1]}")
        match = _PASTED.fullmatch(parts.path.strip("/"))
        shown = parse_qs(parts.query).get("show_file_info", [None])[0]
    else:
        match = _TYPED.fullmatch(source.removeprefix("hf://"))
    if match is None or match["repository"].endswith((".gguf", ".safetensors")):
        return None
    named = match["revision"] and unquote(match["revision"])
    if named and revision and named != revision:
        raise ValueError(f"load: expected one revision, got {named!r} and {revision!r}")
    path = shown or (unquote if url else str)(match["path"] or "")
    file = path if path.endswith(".gguf") else None
    folder = path.rpartition("/")[0] if path.endswith((".gguf", ".json", ".safetensors")) else path
    return Address(
        match["repository"], named or revision, folder and f"{folder}/", file, match["tag"]
    )
