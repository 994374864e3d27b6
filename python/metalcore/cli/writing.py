"""What `generate` and `chat` share: their options, loading, streaming and the closing report."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import metalcore as mc
from metalcore import llm
from metalcore.cli import options
from metalcore.llm.checks import utf8

if TYPE_CHECKING:
    from metalcore.llm import Generation, Model


def add_model(parser: argparse.ArgumentParser, max_tokens: int) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a GGUF file, a Hugging Face folder, or owner/repository")
    options.add_device(parser)
    add("--quantize", type=str.lower, choices=["q4_0", "q8_0"], help="round unquantised weights")
    add("--context", type=int, metavar="TOKENS", help="default: the model's own, up to 4096")
    add(
        "-n", "--max-tokens", type=int, default=max_tokens, metavar="N", help="default: %(default)s"
    )
    add("--temperature", type=float, default=0.8, metavar="T", help="0 is greedy; default: 0.8")
    add("--top-k", type=int, default=40, metavar="K", help="0 keeps every token; default: 40")
    add("--top-p", type=float, default=0.95, metavar="P", help="default: 0.95")
    add("--seed", type=int, help="makes the text repeatable")
    add(
        "--shift",
        action="store_true",
        help="when the context is full, drop its older half and go on",
    )
    add("--system", metavar="TEXT", help="a system message for the chat template")
    add("--profile", action="store_true", help="print the time spent in each kernel")


def sampling(args: argparse.Namespace) -> dict[str, Any]:
    names = ("max_tokens", "temperature", "top_k", "top_p", "seed", "shift")
    return {name: getattr(args, name) for name in names}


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


def load(args: argparse.Namespace) -> Model:
    try:
        model = llm.load(args.model, args.device, args.context, quantize=args.quantize)
    except ModuleNotFoundError as error:
        raise mc.Error(str(error)) from None
    model.tokenize("")  # Refuses a tokenizer that is not supported before kernels are compiled.
    model.warm_up()
    return model


def note(text: str) -> None:
    print(f"[{text}]", file=sys.stderr)


def show(args: argparse.Namespace, model: Model, generation: Generation) -> None:
    """Prints the text, and then what was lost from it or from the context."""
    try:
        for piece in generation:
            print(piece, end="", flush=True)
    finally:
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
