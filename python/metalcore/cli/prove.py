"""Makes a Groth16 proof, with the arguments of `snarkjs groth16 prove`."""

import argparse
import errno
import itertools
import json
import os
import sys
from pathlib import Path

from metalcore.cli import options
from metalcore.zk import groth16

_LARGE_KEY = 16 << 20
_FILES = {
    "key": "circuit_final.zkey",
    "witness": "witness.wtns",
    "proof": "proof.json",
    "public": "public.json",
}


def configure(parser: argparse.ArgumentParser) -> None:
    for name, default in _FILES.items():
        parser.add_argument(
            name,
            type=Path,
            nargs="?",
            default=Path(default),
            metavar=name.upper(),
            help="default: %(default)s",
        )
    options.add_device(parser)
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="show progress for a small key too"
    )


class _Meter:
    """One line that is rewritten on a terminal, and a line for each quarter elsewhere."""

    def __init__(self) -> None:
        self._shown: tuple[str, int] | None = None
        self._open = False

    def __call__(self, stage: str, fraction: float) -> None:
        percent, terminal = int(100 * fraction), sys.stderr.isatty()
        step = stage, percent if terminal else percent // 25
        if step != self._shown:
            self._shown, self._open = step, terminal and percent < 100
            line = f"{stage}: {percent}%"
            end = "" if self._open else "\n"
            print(f"\r{line}" if terminal else line, end=end, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._open:
            print(file=sys.stderr)


def _same_file(a: Path, b: Path) -> bool:
    if a.exists() and b.exists():
        return a.is_file() and a.samefile(b)
    return a.resolve() == b.resolve()


def _check_outputs(paths: dict[str, Path]) -> None:
    """Before the long work, and so that no input is overwritten."""
    for (first, a), (second, b) in itertools.combinations(paths.items(), 2):
        if second != "witness" and _same_file(a, b):
            raise ValueError(f"expected different files for {first} and {second}, got '{b}' twice")
    for path in (paths["proof"], paths["public"]):
        if path.is_dir() or not path.parent.is_dir():
            code = errno.EISDIR if path.is_dir() else errno.ENOENT
            raise OSError(code, os.strerror(code), str(path))
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))


def run(args: argparse.Namespace) -> int:
    _check_outputs({name: getattr(args, name) for name in _FILES})
    meter = _Meter()
    shown = args.verbose or args.key.stat().st_size >= _LARGE_KEY
    try:
        results = groth16.prove(
            args.key, args.witness, args.device, progress=meter if shown else None
        )
    finally:
        meter.close()
    for path, value in zip((args.proof, args.public), results, strict=True):
        path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")
    return 0
