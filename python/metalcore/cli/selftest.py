"""Checks each family of built-in kernels against NumPy, and prints a report for a bug tracker."""

import argparse
import os
import platform
import subprocess
import sys
import textwrap
import time

import numpy as np

import metalcore as mc
from metalcore import selftest
from metalcore.cli import info, options

_ORDERINGS = {"serial": "0", "concurrent": "1"}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_device(parser)
    parser.add_argument("--only", metavar="TEXT", default="", help="the checks whose name has TEXT")
    parser.add_argument("--checks-alone", action="store_true", help=argparse.SUPPRESS)


def _run_checks(device: mc.Device, only: str) -> bool:
    passed = True
    for name, check in selftest.checks():
        if only not in name:
            continue
        print(f"  {name:50} ", end="", flush=True)
        try:
            figure = check(device)
            device.synchronize()
            print(f"ok  {figure or ''}".rstrip())
        except selftest.Unsupported as reason:
            print(f"skipped: {reason}")
        except Exception as error:
            passed = False
            details = "\n".join(f"{type(error).__name__}: {error}".splitlines()[:20])
            print(f"FAILED\n{textwrap.indent(details, '      ')}")
    return passed


def run(args: argparse.Namespace) -> int:
    device = mc.device(args.device)
    if args.checks_alone:
        return 0 if _run_checks(device, args.only) else 1
    if not any(args.only in name for name, _ in selftest.checks()):
        raise ValueError(f"--only: expected part of a check's name, got {args.only!r}")

    print(f"metalcore {mc.__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    print(platform.platform())
    print(info.describe(device))
    start = time.perf_counter()
    # A process for each run: the ordering is fixed when a device opens, and a crash gets reported.
    command = [sys.executable, "-m", "metalcore", "selftest", "--checks-alone"]
    command += [f"--device={device.id}", f"--only={args.only}"]
    failed = False
    for ordering, value in _ORDERINGS.items() if device.driver == "metal" else [("", "")]:
        print(f"\nChecks, {ordering} ordering" if ordering else "\nChecks", flush=True)
        environment = os.environ | {"METALCORE_METAL_CONCURRENT": value}
        status = subprocess.run(command, env=environment).returncode
        if status < 0:
            print(f"\n  The process died of signal {-status}.")
        failed |= status != 0
    print(f"\n{'FAILED' if failed else 'Passed'} in {time.perf_counter() - start:.1f} s.")
    return int(failed)
