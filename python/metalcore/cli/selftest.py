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
from metalcore.compiler import rates
from metalcore.selftest import speed

_ORDERINGS = {"serial": "0", "concurrent": "1"}
_LONGEST_BENCH = 60
"""Seconds, after which no further case starts."""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_device(parser)
    parser.add_argument("--only", metavar="TEXT", default="", help="the checks whose name has TEXT")
    parser.add_argument("--bench", action="store_true", help="also time each family, beside MLX")
    parser.add_argument("--part", choices=_PARTS, help=argparse.SUPPRESS)


def _print_failure(error: Exception) -> None:
    details = "\n".join(f"{type(error).__name__}: {error}".splitlines()[:20])
    print(f"FAILED\n{textwrap.indent(details, '      ')}")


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
            _print_failure(error)
    return passed


def _run_bench(device: mc.Device, only: str) -> bool:
    passed, mx, deadline = True, speed.mlx_for(device), time.perf_counter() + _LONGEST_BENCH
    if "gpu" in device.features and not only:
        found = rates.measure(device)
        print(
            f"  {found.bytes / 1e9:.0f} GB/s; {found.operations / 1e9:.0f} and "
            f"{found.wide_operations / 1e9:.1f} billion operations a second in float32 and float64; "
            f"{found.launch * 1e6:.1f} us a launch"
        )
    peer = f"MLX {mx.__version__}" if mx else "MLX is not installed for this device"
    print(f"  {'milliseconds a call':50} {'ours':>9}  {peer}")
    for case in speed.cases(device):
        if only not in case.name:
            continue
        print(f"  {case.name:50} ", end="", flush=True)
        if time.perf_counter() > deadline:
            print("skipped: out of time")
            continue
        try:
            ours, theirs, agree = speed.measure(case, device, mx)
        except Exception as error:
            passed = False
            _print_failure(error)
            continue
        beside = f"  {theirs * 1e3:9.3f}  {theirs / ours:5.2f} x its speed" if theirs else ""
        print(f"{ours * 1e3:9.3f}{beside}{'' if agree else '  FAILED: the results differ'}")
        passed &= agree
        device.trim()
    return passed


_PARTS = {"checks": _run_checks, "speed": _run_bench}


def run(args: argparse.Namespace) -> int:
    device = mc.device(args.device)
    if args.part:
        return 0 if _PARTS[args.part](device, args.only) else 1
    orderings = _ORDERINGS if device.driver == "metal" else {"": "0"}
    runs = []
    if any(args.only in name for name, _ in selftest.checks()):
        for ordering, value in orderings.items():
            runs.append((f"Checks, {ordering} ordering" if ordering else "Checks", "checks", value))
    if args.bench and any(args.only in case.name for case in speed.cases(device)):
        runs.append(("Speed", "speed", "0"))
    if not runs:
        raise ValueError(f"--only: expected part of a check's name, got {args.only!r}")

    print(f"metalcore {mc.__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    print(platform.platform())
    print(info.describe(device))
    start = time.perf_counter()
    # A process for each run: the ordering is fixed when a device opens, and a crash gets reported.
    command = [sys.executable, "-m", "metalcore", "selftest"]
    command += [f"--device={device.id}", f"--only={args.only}"]
    failed = False
    for title, part, concurrent in runs:
        print(f"\n{title}", flush=True)
        environment = os.environ | {"METALCORE_METAL_CONCURRENT": concurrent, "METALCORE_POSE": ""}
        status = subprocess.run([*command, f"--part={part}"], env=environment).returncode
        if status < 0:
            print(f"\n  The process died of signal {-status}.")
        failed |= status != 0
    print(f"\n{'FAILED' if failed else 'Passed'} in {time.perf_counter() - start:.1f} s.")
    return int(failed)
