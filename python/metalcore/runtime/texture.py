"""Textures and samplers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from metalcore import _core
from metalcore.runtime import checks
from metalcore.runtime.buffer import Buffer, bytes_of, host_array

if TYPE_CHECKING:
    from metalcore.runtime.device import Device

# Each is in the order of the core's enumeration.
TextureType = Literal["1d", "1d_array", "2d", "2d_array", "3d"]
Access = Literal["sample", "read", "write", "read_write"]
Filter = Literal["nearest", "linear"]
Address = Literal[
    "clamp_to_edge",
    "clamp_to_zero",
    "clamp_to_border",
    "repeat",
    "mirrored_repeat",
    "mirror_clamp_to_edge",
]
Border = Literal["transparent_black", "opaque_black", "opaque_white"]

_AXES = {"1d": 1, "1d_array": 2, "2d": 2, "2d_array": 3, "3d": 3}
_USUAL_ENCODINGS = {
    "uint8": "8unorm",
    "int8": "8sint",
    "uint16": "16unorm",
    "int16": "16sint",
    "uint32": "32uint",
    "int32": "32sint",
    "float16": "16float",
    "float32": "32float",
}


def _choice(operation: str, name: str, value: object, choices: object) -> int:
    names = get_args(choices)
    if value not in names:
        raise ValueError(f"{operation}: expected {name} to be one of {names}, got {value!r}")
    return names.index(value)


def _usual_format(dtype: np.dtype[Any], shape: tuple[int, ...], axes: int | None) -> str:
    if dtype.name not in _USUAL_ENCODINGS:
        raise TypeError(
            f"texture: expected one of {tuple(_USUAL_ENCODINGS)}, got {dtype}. Convert it with astype."
        )
    has_channels = len(shape) > axes if axes else len(shape) > 2 and shape[-1] <= 4
    channels = shape[-1] if has_channels else 1
    if channels not in (1, 2, 4):
        raise ValueError(
            f"texture: expected 1, 2 or 4 channels on the last axis, got shape {shape}. "
            "Metal has no format of 3: add an alpha channel."
        )
    return "rgba"[:channels] + _USUAL_ENCODINGS[dtype.name]


class Texture(_core.TextureBase):
    """An image on a device, from `Device.texture`."""

    __slots__ = ("__weakref__", "device", "dtype", "format", "shape", "type")

    device: Device
    format: str
    type: TextureType
    dtype: np.dtype[Any]
    """Of a channel as it is stored: `uint8` for `rgba8unorm`."""
    shape: tuple[int, ...]
    """Of `numpy()`: any layers or slices, rows, columns, and then any channels."""

    @property
    def width(self) -> int:
        """Texels in a row."""
        return self.shape[_AXES[self.type] - 1]

    @property
    def height(self) -> int:
        """Rows in a layer or a slice."""
        return 1 if self.type.startswith("1d") else self.shape[_AXES[self.type] - 2]

    def numpy(self) -> NDArray[Any]:
        """A read-only copy of the texels as they are stored, once queued work on them is done."""
        array = self.read()
        array.flags.writeable = False
        return array

    def read(self) -> NDArray[Any]:
        """The same, as an array of your own."""
        array = np.empty(self.shape, self.dtype)
        self._read_into(bytes_of(array))
        return array

    def write(self, data: ArrayLike | Buffer) -> None:
        """Replaces every texel. Work already queued sees the old ones. A buffer is copied by the
        device."""
        if isinstance(data, Buffer):
            self._copy_from(data)
            return
        array = host_array("write", data)
        if array.dtype != self.dtype:
            raise TypeError(
                f"write: expected {self.dtype} for {self.format}, got {array.dtype}. "
                "Convert it with astype."
            )
        if array.shape != self.shape:
            raise ValueError(f"write: expected the texture's shape {self.shape}, got {array.shape}")
        self._write(bytes_of(array))

    def copy_to(self, buffer: Buffer) -> None:
        """Queues a copy of the texels to a buffer of the same size."""
        if not isinstance(buffer, Buffer):
            raise TypeError(f"copy_to: expected a Buffer, got {type(buffer).__name__}")
        self._copy_to(buffer)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("numpy: expected a copy to be allowed, since a texture has no view")
        return np.asarray(self.read(), dtype)

    def __reduce__(self) -> NoReturn:
        raise TypeError("pickle: a Texture belongs to its device. Pickle texture.read() instead.")

    def __repr__(self) -> str:
        return f"<Texture {self.type}: {self.format}{list(self.shape)}, on {self.device.name}>"


def make(
    device: Device, data: object, format: str | None, kind: TextureType | None, access: Access
) -> Texture:
    """See `Device.texture`."""
    if kind is not None:
        _choice("texture", "type", kind, TextureType)
    if not isinstance(format, str | None):
        raise TypeError(f"texture: expected a format's name, got {type(format).__name__}")
    array = None
    if isinstance(data, tuple | int):
        if format is None:
            raise TypeError("texture: expected a format with a shape, got none")
        shape = checks.counts("texture", "the shape", data, 4)
    else:
        array = host_array("texture", data)
        shape = array.shape
        format = format or _usual_format(array.dtype, shape, kind and _AXES[kind])

    format, channels, dtype = _core.pixel_format(format)
    if array is not None and array.dtype != dtype:
        raise TypeError(
            f"texture: expected {dtype} for {format}, got {array.dtype}. Convert it with astype."
        )
    # A bare shape may leave the channels out, and so may an array that has one.
    needed = array is not None and channels > 1
    could_be = len(shape) > 1 and shape[-1] == channels
    if needed and not could_be:
        raise ValueError(
            f"texture: expected {channels} channels on the last axis for {format}, got shape {shape}"
        )
    has_channels = needed or (could_be and len(shape) > (_AXES[kind] if kind else 2))
    extents = shape[:-1] if has_channels else shape
    usual: dict[int, TextureType] = {1: "1d", 2: "2d", 3: "3d"}
    kind = kind or usual.get(len(extents), "2d")
    if len(extents) != _AXES[kind]:
        raise ValueError(
            f"texture: expected {_AXES[kind]} axes besides the channels for type {kind!r}, "
            f"got shape {shape}"
        )
    size = (extents[1], 1, extents[0]) if kind == "1d_array" else (*extents[::-1], 1, 1)[:3]
    texture = Texture(
        device._handle,
        _choice("texture", "type", kind, TextureType),
        format,
        size,
        _choice("texture", "access", access, Access),
        None if array is None else bytes_of(array),
    )
    texture.device, texture.format, texture.type = device, format, kind
    texture.dtype = np.dtype(dtype)
    texture.shape = shape if has_channels or channels == 1 else (*shape, channels)
    return texture


class Sampler(_core.SamplerBase):
    """A value for a `sampler` parameter, on any device.

    `address` is one mode, or one for each axis. With `normalized=False` coordinates count texels.
    `min_filter` is for samples whose level of detail is above zero, and defaults to `filter`.
    """

    def __init__(
        self,
        filter: Filter = "nearest",
        address: Address | Sequence[Address] = "clamp_to_edge",
        *,
        normalized: bool = True,
        border: Border = "transparent_black",
        min_filter: Filter | None = None,
    ) -> None:
        modes = list(address) if isinstance(address, tuple | list) else [address]
        if not 1 <= len(modes) <= 3:
            raise ValueError(f"Sampler: expected 1 to 3 address modes, got {len(modes)}")
        super().__init__(
            _choice("Sampler", "filter", filter, Filter),
            _choice("Sampler", "min_filter", min_filter or filter, Filter),
            [_choice("Sampler", "address", m, Address) for m in (*modes, modes[-1], modes[-1])[:3]],
            _choice("Sampler", "border", border, Border),
            bool(normalized),
        )
        self._description = f"{filter}, {address}, {'normalized' if normalized else 'in texels'}"

    def __repr__(self) -> str:
        return f"<Sampler: {self._description}>"
