"""Writes a language model as a program for an app with no Python, with its tokenizer beside it."""

import argparse
from pathlib import Path

import metalcore as mc
from metalcore import llm
from metalcore.cli import writing
from metalcore.transforms.exporting import targets


def configure(parser: argparse.ArgumentParser) -> None:
    writing.add_source(parser)
    add = parser.add_argument
    add(
        "-o",
        "--out",
        type=Path,
        default=Path("model.mcx"),
        metavar="FILE",
        help="default: model.mcx",
    )
    add("--target", choices=targets.NAMES, help="default: the kind of this machine's best device")
    add(
        "--built",
        action="store_true",
        help="for cpu: add machine code, so the app needs no compiler",
    )
    add("--level", metavar="LEVEL", help="the same for another processor, such as x86-64-v3")


def run(args: argparse.Namespace) -> int:
    options = {"target": args.target, **writing.source_options(args)}
    try:
        paths = llm.export(args.model, args.out, built=args.level or args.built, **options)
    except ModuleNotFoundError as error:
        raise mc.Error(str(error)) from None
    print(*paths, sep="\n")
    return 0
