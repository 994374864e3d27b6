"""The backend of `torch.compile`. AOTAutograd hands it a forward and a backward graph."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.utils.checkpoint import CheckpointPolicy

import metalcore as mc
from metalcore import Array, Device
from metalcore.integrations.torch import rewrites, tensors
from metalcore.integrations.torch.decompositions import attention_kept_whole, decompositions
from metalcore.integrations.torch.graphs import AtenGraph, base_of, is_random
from metalcore.integrations.torch.operations.movement import as_stored
from metalcore.integrations.torch.replaying import OutOfReachError, Recording

_RECORDINGS = 8
"""Of one graph, each for other sizes."""
_MODES = {
    "default": False,
    "reduce-overhead": True,
    "max-autotune": True,
    "max-autotune-no-cudagraphs": False,
}
"""Whether each records."""


class _Borrowed(NamedTuple):
    tensor: weakref.ref[Tensor]
    place: tuple[Any, ...]
    array: Array


class Compiled:
    """Computes the tensors that the outputs are views of, with the strides that PyTorch would have
    given them. PyTorch then takes the views, so outputs share memory just as they would have."""

    def __init__(
        self,
        module: GraphModule,
        examples: Sequence[Any],
        device: Device | None,
        records: bool = False,
    ) -> None:
        self._boxed_call = True  # It takes a list, and empties it.
        values = (node.meta.get("val") for node in module.graph.nodes)
        places = {x.device for x in values if isinstance(x, Tensor)} or {torch.device("cpu")}
        self._place = max(places, key=lambda place: place.type != "cpu")
        self._device = device or tensors.device_for(self._place)
        rewrites.drop_masks(module.graph, self._device)
        graph = self._graph = AtenGraph(module, self._device)
        viewed = [base_of(each) for each in graph.outputs if _is_tensor(each)]
        self._bases = [node for node in dict.fromkeys(viewed) if node.op != "placeholder"]
        self._homes = [node.meta["val"].device for node in self._bases]
        self._known: dict[int, _Borrowed] = {}
        self._run = mc.jit(self._trace, pure=True)
        self._records = records and not graph.waits and {*self._homes} <= {self._place}
        self._free = [n for n, x in enumerate(graph.inputs, 1) if has_free_symbols(x.meta["val"])]
        self._moving: set[int] = set()
        self._seen: dict[Any, dict[int, int]] = {}
        self._recordings: dict[Any, Recording] = {}
        self._lock = threading.Lock()

    def _trace(self, seed: Array | None, *args: Any) -> tuple[list[Array], list[Any]]:
        """The bases as vectors, and for each output a number, `None`, or where it lies: among the
        bases and then the arguments."""
        graph = self._graph
        walk = graph.walk(dict(zip(graph.inputs, args, strict=True)), seed)
        sizes, owners = walk.sizes, self._bases + graph.inputs
        stored = [
            as_stored(walk.values[node], sizes(node.meta["val"].stride())).copy()
            for node in self._bases
        ]
        outputs = []
        for node in graph.outputs:
            if _is_tensor(node):
                traced, base = node.meta["val"], base_of(node)
                offset = sizes(traced.storage_offset()) - sizes(base.meta["val"].storage_offset())
                view = walk.values[node].shape, sizes(traced.stride()), offset
                outputs.append((owners.index(base), None if node.op == "placeholder" else view))
            else:
                outputs.append(walk.values[node] if isinstance(node, Node) else node)
        return stored, outputs

    def _array(self, number: int, tensor: Tensor) -> Array:
        """A weight is wrapped once, and read where it lies, so any change to it is seen."""
        place = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
        known = self._known.get(number)
        if known is not None and known.place == place and known.tensor() is tensor:
            return known.array
        array = tensors.borrowed(tensor, self._device)
        if array is None:
            return tensors.copied(tensor, self._device)
        forget = partial(self._known.pop, number)
        self._known[number] = _Borrowed(weakref.ref(tensor, forget), place, array)
        return array

    def _recording(self, args: Sequence[Any]) -> Recording | None:
        """From the second call with the same sizes."""
        key = tuple(_sizes(args[number]) for number in self._free)
        addresses = self._seen.pop(key, None)
        recording = self._recordings.get(key)
        if recording is None:
            now = {n: x.data_ptr() for n, x in enumerate(args) if isinstance(x, Tensor)}
            if addresses is None:
                self._seen = {key: now}
                return None
            moved = {number for number in now if now[number] != addresses[number]}
        elif not (moved := recording.moved(args)):
            return recording
        self._moving |= moved
        try:
            recording = Recording(self._run, args, self._moving, self._device, self._place)
        except OutOfReachError:
            self._records = False
            return None
        self._recordings = dict([*self._recordings.items(), (key, recording)][-_RECORDINGS:])
        return recording

    def __call__(self, args: list[Any]) -> list[Any]:
        seed = torch.randint(2**63 - 1, (), device=self._place) if self._graph.random else None
        given: list[Any] = [seed, *args]
        args.clear()
        recording = None
        if self._records:
            with self._lock:  # A recording has one set of inputs and results.
                if recording := self._recording(given):
                    owners, outputs = recording(given), recording.outputs
        if recording is None:
            tensors.follow(self._device, self._place)
            arrays = [
                self._array(n, x) if isinstance(x, Tensor) else x for n, x in enumerate(given)
            ]
            stored, outputs = self._run(*arrays)
            owners = list(map(tensors.as_tensor, stored, self._homes))
        owners += given[1:]
        return [_view(owners[out[0]], out[1]) if type(out) is tuple else out for out in outputs]


def _sizes(argument: Any) -> Any:
    return (argument.shape, argument.stride()) if isinstance(argument, Tensor) else argument


def _is_tensor(output: Any) -> bool:
    return isinstance(output, Node) and isinstance(output.meta.get("val"), Tensor)


def _view(owner: Tensor, view: tuple[Any, Any, int] | None) -> Tensor:
    if view is None:
        return owner
    # An alias that autograd does not take for a view, which the caller could not change in place.
    return owner.as_strided(view[0], view[1], owner.storage_offset() + view[2]).detach()


def _partition(joint: GraphModule, *args: Any, **options: Any) -> Any:
    """Random draws are kept, even inside a checkpoint: the backward graph has a seed of its own."""
    for node in filter(is_random, joint.graph.nodes):
        for each in [node] if isinstance(node.meta["val"], Tensor) else [node, *node.users]:
            each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *args, **options)


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="metalcore")` calls.

    Tensors on a CUDA GPU are computed on that GPU, and others on the default device, unless
    `options={"device": ...}` names one. The modes in which Inductor uses CUDA graphs replay a
    recording. PyTorch takes no mode beside options, so it may be one of them.
    """
    options = dict(options or {})
    mode = options.pop("mode", mode) or "default"
    if mode not in _MODES:
        raise ValueError(f"metalcore: expected a mode among {', '.join(_MODES)}, got {mode!r}")
    device = mc.device(options.pop("device")) if "device" in options else None
    if options:
        raise ValueError(
            f"metalcore: expected no options but 'device' and 'mode', got {', '.join(options)}"
        )
    compiler = aot_autograd(
        fw_compiler=partial(Compiled, device=device, records=_MODES[mode]),
        decompositions=decompositions(),
        partition_fn=_partition,
    )
    with attention_kept_whole():
        compiled: Callable[..., Any] = compiler(module, examples)
    return compiled
