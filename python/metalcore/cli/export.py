"""Writes a language model as a program for an app with no Python, with its tokenizer beside it."""

import argparse
from pathlib import Path

import metalcore as mc
from metalcore import llm
from metalcore.transforms.exporting import targets


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a GGUF file, a Hugging Face folder, or owner/repository")
    add(
        "-o",
        "--out",
        type=Path,
        default=Path("model.mcx"),
        metavar="FILE",
        help="default: model.mcx",
    )
    add("--target", choices=targets.NAMES, help="default: the kind of this machine's best device")
    add("--context", type=int, metavar="TOKENS", help="default: the model's own, up to 4096")
    add("--quantize", type=str.lower, choices=["q4_0", "q8_0"], help="round unquantised weights")
    add("--kv-cache", type=str.lower, choices=["f16", "q8_0"], default="f16", help="default: f16")
    add(
        "--built",
        action="store_true",
        help="for cpu: add machine code, so the app needs no compiler",
    )
    add("--level", metavar="LEVEL", help="the same for another processor, such as x86-64-v3")


def run(args: argparse.Namespace) -> int:
    names = "target", "context", "quantize", "kv_cache"
    options = {name: getattr(args, name) for name in names}
    try:
        paths = llm.export(args.model, args.out, built=args.level or args.built, **options)
    except ModuleNotFoundError as error:
        raise mc.Error(str(error)) from None
    print(*paths, sep="\n")
    return 0
