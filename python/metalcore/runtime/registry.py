"""Finding devices, with one Python object for each."""

import atexit
import copyreg
import os
import sys
from typing import Literal

from metalcore import _core
from metalcore.runtime import toolchain
from metalcore.runtime.device import Device

_opened: dict[str, Device] = {}
_default: Device | None = None
_inherited_default = ""


def _adopt(handle: _core.DeviceHandle) -> Device:
    return _opened.get(handle.id) or _opened.setdefault(handle.id, Device(handle))


def opened() -> list[Device]:
    """The devices in use, listed or not."""
    return list(_opened.values())


def devices() -> list[Device]:
    """Every device present, the best first."""
    toolchain.announce()
    return [_adopt(handle) for handle in _core.devices()]


def _exactly(device: Device) -> str:
    """A spec that finds `device` whatever `$METALCORE_POSE` says."""
    return device.id if "apple_pose" in device.features else f"{device.id}@none"


def device(
    spec: str | Device | None = None,
    *,
    sanitize: bool | None = None,
    pose: Literal["apple", "none"] | None = None,
) -> Device:
    """The device for `"metal"`, `"cuda:1"`, `"cpu"` or an id; always the same object.

    With no `spec` it is the default: the one set with `set_default_device`, else
    `$METALCORE_DEVICE`, else the best present. `sanitize=True` (or `METALCORE_SANITIZE=1`) gives
    the CPU device that checks bounds, races and barriers. `pose="apple"` (or
    `METALCORE_POSE=apple`, or a spec such as `"cuda@apple"`) gives a second device on the same CPU
    or NVIDIA GPU, which runs the kernels that a Mac would.
    """
    global _default
    if spec is None and sanitize is None:
        if _default is None:
            _default = device(_inherited_default)
        spec = _default
    if isinstance(spec, Device):
        if sanitize is None and pose is None:
            return spec
        name, _, own = _exactly(spec).partition("@")
        spec = f"{name if sanitize is None else f'{spec.driver}:{spec.index}'}@{own}"
    if not isinstance(spec, str | None):
        raise TypeError(f"device: expected a name such as 'cpu', got {type(spec).__name__}")
    if pose is not None:
        spec = f"{(spec or '').partition('@')[0]}@{pose}"
    toolchain.announce()
    return _adopt(_core.device(spec or "", None if sanitize is None else bool(sanitize)))


def set_default_device(spec: str | Device | None) -> None:
    """Chooses what `device()` returns in every thread. `None` undoes the choice."""
    global _default, _inherited_default
    _default = None if spec is None else device(spec)
    _inherited_default = "" if _default is None else _exactly(_default)


def _forget() -> None:
    global _default
    _opened.clear()
    _default = None


@atexit.register
def _shutdown() -> None:
    """Empties every global of ours that has `cache_clear`, and closes the devices.

    Python does not free every module's globals, and a cached plan there would keep its device open.
    """
    for name, module in list(sys.modules.items()):
        if module and name.startswith("metalcore."):
            for value in list(vars(module).values()):
                if hasattr(type(value), "cache_clear"):
                    value.cache_clear()
    _forget()
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    _core.shutdown(patient=not interrupted or hasattr(sys, "ps1"))


# Another process finds its own object for the same device.
copyreg.pickle(Device, lambda self: (device, (_exactly(self),)))
os.register_at_fork(after_in_child=_forget)
