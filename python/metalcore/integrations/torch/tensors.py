"""Tensors as arrays, and back."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

import metalcore as mc
from metalcore import Array, Buffer, Device
from metalcore.array.nodes import contexts
from metalcore.graph.dtypes import MSL_TYPES, DType
from metalcore.graph.layout import dense, layout_of
from metalcore.integrations.torch.operations.order import order_of, restored

_DTYPES = {getattr(torch, dtype.name): dtype for dtype in MSL_TYPES}
_THEIRS = {ours: theirs for theirs, ours in _DTYPES.items()}


def dtype_of(theirs: torch.dtype) -> DType:
    if theirs not in _DTYPES:
        raise TypeError(f"metalcore: expected tensors of a dtype that arrays have, got {theirs}")
    return _DTYPES[theirs]


def torch_dtype(ours: DType) -> Any:
    return _THEIRS[ours]


def device_for(place: torch.device) -> Device:
    """The same GPU for CUDA's tensors, and the default device for the others."""
    return mc.device(f"cuda:{place.index or 0}") if place.type == "cuda" else mc.device()


def on_one_gpu(device: Device, place: torch.device) -> bool:
    return place.type == device.driver == "cuda" and device.index == (place.index or 0)


def follow(device: Device, place: torch.device) -> int | None:
    """Puts the device's next work after PyTorch's, if they share a GPU, and gives the stream."""
    if not on_one_gpu(device, place):
        return None
    stream: int = torch.cuda.current_stream(place).cuda_stream
    device._handle.follow(stream)
    return stream


def copied(tensor: Tensor, device: Device) -> Array:
    """An array of its own, with the axes in the same order in memory."""
    order = order_of(tensor.shape, tensor.stride())
    plain = tensor.detach().resolve_conj().resolve_neg().permute(order).cpu().contiguous()
    data = plain.reshape(-1).as_strided([plain.numel()], [1]).view(torch.uint8).numpy()
    host = data.view(dtype_of(tensor.dtype)).reshape(plain.shape)
    return restored(mc.asarray(host, device=device), order)


def _memory(storage: torch.UntypedStorage, device: Device) -> Buffer:
    address, nbytes = storage.data_ptr(), storage.nbytes()
    if storage.device.type == "cuda":
        return Buffer(device._handle, storage, address, nbytes)._typed(device, None, ())
    memory: Any = (ctypes.c_char * nbytes).from_address(address)
    memory.owner = storage
    return device.wrap(np.frombuffer(memory, np.uint8))


def borrowed(tensor: Tensor, device: Device) -> Array | None:
    """An array in the tensor's memory, if the device can reach that. It is only to be read, by work
    that ends before the tensor next changes."""
    dtype, storage = dtype_of(tensor.dtype), tensor.untyped_storage()
    if tensor.is_cpu:
        reachable = "unified_memory" in device.features
    else:
        reachable = on_one_gpu(device, tensor.device)
    lazy = tensor.is_conj() or tensor.is_neg()
    if reachable and tensor.numel() and not lazy and not storage.data_ptr() % dtype.itemsize:
        # Memory that partly overlaps another import is refused.
        with suppress(ValueError):
            layout = layout_of(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))
            whole = dense((storage.nbytes() // dtype.itemsize,))
            memory = _memory(storage, device)
            if layout.contiguous and layout.size == whole.size:
                whole = layout = dense(layout.shape)
            return Array(contexts[device].hold(memory, whole, dtype, True), layout, dtype)
    return None


def as_tensor(x: Array, place: torch.device) -> Tensor:
    """It waits for `x`, and takes over its memory if that is in the right place."""
    if not x.size:
        return torch.empty(x.shape, dtype=torch_dtype(x.dtype), device=place)
    if place.type == "cuda" or "unified_memory" in x.device.features:
        return from_dlpack(x).to(place)
    data = torch.from_numpy(x.read().reshape(-1).view(np.uint8))
    return data.view(torch_dtype(x.dtype)).reshape(x.shape).to(place)
