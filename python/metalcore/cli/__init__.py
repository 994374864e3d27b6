"""The `metalcore` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

import metalcore as mc

__all__ = ["main"]

_COMMANDS = {
    "info": "list devices, their limits and the kernel cache",
    "run": "run a kernel of a .metal file on .npy files and numbers",
    "check": "find what Apple's compiler would refuse in .metal files",
    "generate": "continue a prompt with a language model",
    "chat": "talk with a language model",
    "export": "write a language model as a program for an app",
    "inspect": "list an exported program's inputs, outputs, kernels and memory",
    "serve": "serve a language model over OpenAI's API",
    "selftest": "check the built-in kernels against NumPy, and print a report",
    "prove": "make a Groth16 proof from a .zkey and a .wtns",
    "verify": "verify a Groth16 proof from snarkjs",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="metalcore", description=mc.__doc__)
    parser.add_argument("--version", action="version", version=f"metalcore {mc.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        subparsers.add_parser(name, help=summary)
    if not words or words[0] not in _COMMANDS:
        parser.parse_args(words[:1])

    command = importlib.import_module(f"metalcore.cli.{words[0]}")
    parser = argparse.ArgumentParser(prog=f"metalcore {words[0]}", description=command.__doc__)
    command.configure(parser)
    args = parser.parse_intermixed_args(words[1:])
    try:
        return int(command.run(args))
    except BrokenPipeError:
        raise
    except (mc.Error, IndexError, OSError, TypeError, ValueError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
