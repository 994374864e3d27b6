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
    add("--system", metavar="TEXT", help="a system message for the chat template")
    add("--profile", action="store_true", help="print the time spent in each kernel")


def sampling(args: argparse.Namespace) -> dict[str, Any]:
    names = ("max_tokens", "temperature", "top_k", "top_p", "seed")
    return {name: getattr(args, name) for name in names}


def opening(args: argparse.Namespace) -> list[dict[str, str]]:
    return [] if args.system is None else [{"role": "system", "content": args.system}]


def load(args: argparse.Namespace) -> Model:
    # Neither a terminal that lacks a character nor a stray byte should end the text.
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        model = llm.load(args.model, args.device, args.context, quantize=args.quantize)
    except ModuleNotFoundError as error:
        raise mc.Error(str(error)) from None
    model.tokenize("")  # Building a tokenizer takes much memory, so do it before weights are read.
    model.warm_up()
    return model


def show(generation: Generation) -> None:
    try:
        for piece in generation:
            print(piece, end="", flush=True)
    finally:
        print(flush=True)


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
    print(f"[{'; '.join(parts)}; on {model.device.name}]", file=sys.stderr)
    if profile is not None:
        print(profile.table(), file=sys.stderr)
