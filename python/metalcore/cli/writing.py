"""What the commands of language models share: their options, loading, streaming and the closing report."""

from __future__ import annotations

import argparse
import io
import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Literal

import metalcore as mc
from metalcore import llm
from metalcore.cli import options
from metalcore.llm.checks import utf8
from metalcore.llm.options import NOT_FOR_TEMPLATES, Options

if TYPE_CHECKING:
    from metalcore.llm import Generation, Model


_SAMPLING = {
    "temperature": (float, "T", "0 is greedy; "),
    "top_k": (int, "K", "0 keeps every token; "),
    "top_p": (float, "P", ""),
    "min_p": (float, "P", "a share of the likeliest token's probability; "),
    "repetition_penalty": (float, "R", "divides the logits of tokens in the text; "),
    "presence_penalty": (float, "X", "is taken from those of tokens in the reply; "),
    "frequency_penalty": (float, "X", "is taken for each time in the reply; "),
}
_PATIENCE = 2.0
"""Seconds before progress goes into a log."""


def _template_option(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value


def add_source(parser: argparse.ArgumentParser) -> None:
    """The model, and how it is kept in memory."""
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="a GGUF file, a Hugging Face folder, owner/repository, or a URL of the Hub",
    )
    add("--revision", help="a repository's branch, tag or commit")
    add("--quantize", type=str.lower, choices=["q4_0", "q8_0"], help="round unquantised weights")
    add("--kv-cache", type=str.lower, choices=["f16", "q8_0"], default="f16", help="default: f16")
    add("--context", type=int, metavar="TOKENS", help="default: the model's own, up to 4096")


def source_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("revision", "quantize", "kv_cache", "context")}


def add_model(parser: argparse.ArgumentParser) -> None:
    """The model, where it runs, and how its tokens are drawn."""
    add_source(parser)
    options.add_device(parser)
    add = parser.add_argument
    for name, (kind, metavar, about) in _SAMPLING.items():
        flag, default = f"--{name.replace('_', '-')}", getattr(Options, name)
        add(flag, type=kind, default=default, metavar=metavar, help=f"{about}default: {default}")


def add_writing(parser: argparse.ArgumentParser, max_tokens: int) -> None:
    add_model(parser)
    add = parser.add_argument
    add(
        "-n", "--max-tokens", type=int, default=max_tokens, metavar="N", help="default: %(default)s"
    )
    add("--seed", type=int, help="makes the text repeatable")
    add("--stop", action="append", default=[], metavar="TEXT", help="end before this; repeatable")
    add(
        "--shift",
        action="store_true",
        help="when the context is full, drop its older half and go on",
    )
    add("--system", metavar="TEXT", help="a system message for the chat template")
    add(
        "--template-option",
        action="append",
        default=[],
        type=_template_option,
        metavar="NAME=VALUE",
        help="for the chat template, such as enable_thinking=false",
    )
    add("--profile", action="store_true", help="print the time spent in each kernel")


def sampling(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _SAMPLING}


def generation_options(args: argparse.Namespace) -> dict[str, Any]:
    own = {name: getattr(args, name) for name in ("max_tokens", "seed", "shift")}
    stops = {"stop": [decoded("--stop", stop) for stop in args.stop]}
    template = dict(args.template_option)
    if clashes := template.keys() & NOT_FOR_TEMPLATES:
        raise ValueError(f"expected options of the model's template, got {min(clashes)!r}")
    return template | sampling(args) | own | stops


def decoded(name: str, text: str) -> str:
    """Input as UTF-8. In an ASCII locale, Python leaves an argument's other bytes undecoded."""
    data = text.encode(errors="surrogateescape")
    return utf8("input", name, data.decode(errors="surrogateescape"))


def opening(args: argparse.Namespace) -> list[dict[str, str]]:
    if args.system is None:
        return []
    return [{"role": "system", "content": decoded("--system", args.system)}]


def set_streams() -> None:
    """Input is UTF-8. Stray bytes become surrogates, as in arguments, for `decoded` to refuse."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape", newline=None)
    # A terminal that lacks a character should not end the text.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def load(args: argparse.Namespace, cache_tokens: int | Literal["auto"] | None = None) -> Model:
    try:
        model = llm.load(args.model, args.device, cache_tokens=cache_tokens, **source_options(args))
    except ModuleNotFoundError as error:
        raise mc.Error(str(error)) from None
    model.tokenize("")  # Refuses a tokenizer that is not supported before kernels are compiled.
    return model


def warm_up(model: Model) -> None:
    """A terminal gets one line that changes and goes, and a log a line for each slow stage."""
    start, terminal = time.monotonic(), sys.stderr.isatty()

    def progress(done: int, total: int) -> None:
        text = f"compiling kernels, which are kept for later runs: {done} of {total} stages"
        if terminal:
            print(f"\r[{text}]", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - start > _PATIENCE:
            note(text)

    try:
        model.warm_up(progress)
    finally:
        print(end="\r\033[K" * terminal, file=sys.stderr, flush=True)


def note(text: str) -> None:
    print(f"[{text}]", file=sys.stderr)


def show(args: argparse.Namespace, model: Model, generation: Generation) -> None:
    """Prints the text, and then what was lost from it or from the context."""
    thought = shown = 0
    try:
        while generation.advance():
            if generation.text and thought and not shown:
                print(file=sys.stderr)
            print(generation.reasoning[thought:], end="", file=sys.stderr, flush=True)
            print(generation.text[shown:], end="", flush=True)
            thought, shown = len(generation.reasoning), len(generation.text)
    finally:
        generation.close()
        print(flush=True)
        if generation.dropped_tokens:
            note(f"dropped {generation.dropped_tokens} older tokens from the full context")
    if generation.finish_reason != "length":
        return
    if len(generation.ids) == args.max_tokens:
        note(f"cut the reply at {args.max_tokens} tokens; raise --max-tokens for more")
    else:
        note(
            f"cut the reply: the context of {model.context} tokens is full; raise --context, or "
            "use --shift to drop older tokens"
        )


@contextmanager
def reporting(args: argparse.Namespace, model: Model) -> Iterator[list[Generation]]:
    """Afterwards, prints the speed of the generations that were put in the list."""
    runs: list[Generation] = []
    with model.device.profile() if args.profile else nullcontext() as profile:
        yield runs
    totals = {
        "prompt": [(run.prefill_tokens, run.prefill_seconds) for run in runs],
        "generation": [(run.decode_tokens, run.decode_seconds) for run in runs],
    }
    parts = []
    for name, figures in totals.items():
        tokens, seconds = sum(n for n, _ in figures), sum(s for _, s in figures)
        parts.append(f"{name}: {tokens} tokens, {tokens / (seconds or 1):.1f} tokens/s")
    note(f"{'; '.join(parts)}; on {model.device.name}")
    if profile is not None:
        print(profile.table(), file=sys.stderr)
