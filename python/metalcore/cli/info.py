"""Lists the devices present, their limits and features, and the kernel cache."""

import argparse
import json
from pathlib import Path

import metalcore as mc
from metalcore import _core

_DRIVERS = ("metal", "cuda", "cpu")


def configure(parser: argparse.ArgumentParser) -> None:
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument(
        "--cmake-prefix", action="store_true", help="print CMAKE_PREFIX_PATH for the C++ package"
    )


def _size(nbytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.4g} GiB"


def describe(device: mc.Device) -> str:
    limits = device.limits
    rows = {
        "id": device.id,
        "memory": f"{_size(limits.recommended_memory)} recommended, "
        f"{_size(limits.max_buffer_size)} in one buffer",
        "threadgroup": f"{limits.max_threads_per_threadgroup} threads, "
        f"{_size(limits.max_threadgroup_memory)}",
        "SIMD width": limits.simd_width,
        "compute units": limits.compute_units or "unknown",
        "features": ", ".join(sorted(device.features)),
    }
    lines = [f"  {name:14}{value}" for name, value in rows.items()]
    return "\n".join([f"{device.driver}:{device.index}  {device.name}", *lines])


def _absent() -> dict[str, str]:
    reasons = {}
    for driver in _DRIVERS:
        try:
            mc.device(driver)
        except mc.Error as error:
            reasons[driver] = str(error).removeprefix("device: ")
    return reasons


def run(args: argparse.Namespace) -> int:
    if args.cmake_prefix:
        print(Path(_core.__file__).parent)
        return 0
    folder, entries, used, limit = _core.disk_cache()
    if args.json:
        devices = [
            {"id": d.id, "name": d.name, "driver": d.driver, "index": d.index}
            | {"limits": d.limits._asdict(), "features": sorted(d.features)}
            for d in mc.devices()
        ]
        cache = {"directory": str(folder), "entries": entries, "bytes": used, "limit": limit}
        report = {
            "version": mc.__version__,
            "devices": devices,
            "absent": _absent(),
            "cache": cache,
        }
        print(json.dumps(report, indent=2))
        return 0

    print(f"metalcore {mc.__version__}")
    for device in mc.devices():
        print(f"\n{describe(device)}")
    print("", *_absent().values(), sep="\n")
    print(f"Default device: {mc.device().name}")
    print(f"Kernel cache: {folder} ({entries} entries, {_size(used)} of {_size(limit)})")
    return 0
