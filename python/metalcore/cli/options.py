"""Options that several subcommands take."""

import argparse
from pathlib import Path


def _define(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    return name, value if equals else "1"


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="SPEC", help="such as cpu, metal or cuda:1")


def add_preprocessor(parser: argparse.ArgumentParser) -> None:
    """Gives `args.defines`, a list of pairs, and `args.include_dirs`."""
    parser.add_argument(
        "-D",
        dest="defines",
        action="append",
        default=[],
        type=_define,
        metavar="NAME[=VALUE]",
        help="define a macro",
    )
    parser.add_argument(
        "-I",
        dest="include_dirs",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="look for included files here too",
    )
