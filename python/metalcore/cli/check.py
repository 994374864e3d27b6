"""Reports what Apple's Metal compiler would refuse. The status is 1 if there is anything."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from metalcore.check import VERSIONS, check_many
from metalcore.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.metal")
    options.add_preprocessor(parser)
    parser.add_argument(
        "--msl",
        choices=VERSIONS,
        default="3.1",
        help="the language version (default: %(default)s, that of macOS 14)",
    )
    parser.add_argument(
        "--pedantic", action="store_true", help="also report what only draws a warning"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(args: argparse.Namespace) -> int:
    results = check_many(
        args.files,
        defines=dict(args.defines),
        include_dirs=args.include_dirs,
        version=args.msl,
        pedantic=args.pedantic,
    )
    # Files that share a header share its errors.
    diagnostics = list(dict.fromkeys(found for result in results for found in result))
    if args.json:
        print(json.dumps([asdict(diagnostic) for diagnostic in diagnostics], indent=2))
    else:
        passed = results.count([])
        print(*diagnostics, f"{passed} of {len(results)} passed as MSL {args.msl}", sep="\n")
    return 1 if diagnostics else 0
