"""`convert`: a model becomes a function of our arrays, by way of `torch.export`."""

from __future__ import annotations

import dataclasses
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.export import Dim
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

import metalcore as mc
from metalcore import Array, Device, _core
from metalcore.graph.memo import memoized
from metalcore.integrations.torch import rewrites, tensors
from metalcore.integrations.torch.decompositions import decompositions
from metalcore.integrations.torch.graphs import AtenGraph, SymbolValues, place_of
from metalcore.integrations.torch.weights import SharedWeights

_ARRAYS = Array, Tensor, np.ndarray
_PLAIN = Tensor, bool, int, float, str, torch.SymInt, torch.SymFloat, torch.SymBool
_KEPT = 32
"""Graphs of one model."""


def _flattened(result: Any, leaves: list[Any]) -> Callable[[Iterator[Any]], Any]:
    """Adds its tensors and numbers to `leaves`. The function builds its like from other values."""
    if dataclasses.is_dataclass(result) and pytree.tree_is_leaf(result):
        kind = type(result)
        fields = _flattened(
            {f.name: getattr(result, f.name) for f in dataclasses.fields(result)}, leaves
        )
        return lambda values: _instance(kind, fields(values))
    if pytree.tree_is_leaf(result):
        leaves.append(result if isinstance(result, _PLAIN) else None)
        return next
    parts, tree = pytree.tree_flatten(result)
    makers = [_flattened(part, leaves) for part in parts]
    return lambda values: pytree.tree_unflatten([make(values) for make in makers], tree)


def _instance(kind: Any, fields: Mapping[str, Any]) -> Any:
    made = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


class _Flat(torch.nn.Module):
    """The model as a function from tensors to a list of tensors and numbers."""

    def __init__(self, model: Callable[..., Any], leaves: Sequence[Any], tree: Any) -> None:
        super().__init__()
        self.model = model
        self.given = lambda arrays: pytree.tree_unflatten(
            [next(arrays) if isinstance(each, _ARRAYS) else each for each in leaves], tree
        )
        self.makers: list[Any] = []
        self.note = self.makers.append

    def forward(self, arrays: list[Tensor]) -> list[Any]:
        args, options = self.given(iter(arrays))
        leaves: list[Any] = []
        self.note(_flattened(self.model(*args, **options), leaves))
        return leaves


class _Program:
    """One graph of a model, which may serve many sizes."""

    def __init__(
        self, flat: _Flat, examples: list[Tensor], free: list[set[int]], weights: SharedWeights
    ) -> None:
        shapes = [[dict.fromkeys(axes, Dim.AUTO) for axes in free]] if any(free) else None
        makers = flat.makers
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            program = torch.export.export(flat, (examples,), dynamic_shapes=shapes, strict=False)
            program = program.run_decompositions(dict(decompositions()))
        self.result, signature = makers[-1], program.graph_signature
        module, state = program.graph_module, {**program.state_dict, **program.constants}
        specs = dict(
            zip(module.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
        )
        self._inputs = [node for node, spec in specs.items() if spec.kind is InputKind.USER_INPUT]
        names = {spec.target or node.name: node for node, spec in specs.items()}
        self._written = {
            place: names[spec.target]
            for place, spec in enumerate(signature.output_specs)
            if spec.kind is not OutputKind.USER_OUTPUT
        }
        self.changed = [n for n, node in enumerate(self._inputs) if node in self._written.values()]
        held = {node: state[spec.target] for node, spec in specs.items() if spec.target}
        parameters = {
            node: x
            for node, x in held.items()
            if specs[node].kind is InputKind.PARAMETER and node not in self._written.values()
        }
        joined = rewrites.join_products(module.graph, parameters)
        rewrites.drop_masks(module.graph, weights.device)
        graph = self._graph = AtenGraph(module, weights.device)
        own = {}
        for node in graph.inputs:
            if node not in self._inputs:
                parts = joined.get(node, [node])
                name = "+".join(
                    str(specs[x].target).removeprefix("model.") for x in parts if x in specs
                )
                own[node] = weights.array([held.get(x, x) for x in parts], name)
        weights.written |= {id(own[node]) for node in self._written.values() if node in own}
        fixed = {node: x for node, x in own.items() if id(x) not in weights.written}
        self._known = own | weights.folded(graph, fixed)
        self.random = graph.random
        self.run = memoized(self._run, captures=True)

    def serves(self, arrays: Sequence[Array]) -> bool:
        sizes, traced = SymbolValues(), [node.meta["val"] for node in self._inputs]
        sizes.learn(traced, arrays)
        if any(sizes(t.shape) != x.shape for t, x in zip(traced, arrays, strict=True)):
            return False
        if not sizes.known:
            return True
        env = next(n for t in traced for n in t.shape if type(n) is torch.SymInt).node.shape_env
        conditions = [guard.expr for guard in env.guards]
        conditions += [each.expr for each in env.deferred_runtime_asserts.get(None, ())]
        return all(value in env.var_to_range[size] for size, value in sizes.known.items()) and all(
            bool(env.replace(each).xreplace(sizes.known)) for each in conditions
        )

    def _run(self, seed: Array | None, *arrays: Array) -> list[Any]:
        given = self._known | dict(zip(self._inputs, arrays, strict=True))
        values = self._graph.walk(given, seed).values
        found = [values[x] if isinstance(x, torch.fx.Node) else x for x in self._graph.outputs]
        found = [x.copy() if isinstance(x, Array) else x for x in found]
        for place, node in self._written.items():
            given[node][...] = found[place]
        return [x for place, x in enumerate(found) if place not in self._written]


class Converted:
    """What `convert` returns."""

    def __init__(self, model: Callable[..., Any], device: Device, place: torch.device) -> None:
        self._model, self._weights, self._place = model, SharedWeights(device), place
        parts = model.modules() if isinstance(model, torch.nn.Module) else ()
        self._modes = {part: part.training for part in parts}
        self._programs: list[tuple[Any, Any, _Program]] = []
        self._chosen: dict[Any, _Program] = {}
        with suppress(ValueError, TypeError):
            self.__signature__ = inspect.signature(getattr(model, "forward", model))

    def named_arrays(self) -> list[tuple[str, Array]]:
        """Its weights and state, by the model's names. `export` gives them these in its file."""
        return list(self._weights.names.values())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        device = self._weights.device
        leaves, tree = pytree.tree_flatten((args, dict(sorted(kwargs.items()))))
        given = [each for each in leaves if isinstance(each, _ARRAYS)]
        arrays = [_array(each, device) for each in given]
        program = self._program(leaves, tree, arrays)
        seed = _seed(program.random, device) if program.random else None
        results = program.run(seed, *arrays)
        for number in program.changed:
            _write_back(arrays[number], given[number])
        return program.result(iter(results))

    def _program(self, leaves: Sequence[Any], tree: Any, arrays: Sequence[Array]) -> _Program:
        others = tuple(... if isinstance(x, _ARRAYS) else (type(x), x) for x in leaves)
        kind = tree, others, tuple((x.dtype, x.ndim) for x in arrays)
        key = kind, tuple(x.shape for x in arrays)
        if key not in self._chosen:
            alike = [(shapes, each) for its, shapes, each in self._programs if its == kind]
            found = next((each for _, each in alike if each.serves(arrays)), None)
            if found is None:
                # Sizes that have been seen to change are left free.
                free = [
                    {a for a, n in enumerate(x.shape) if any(s[i][a] != n > 1 for s, _ in alike)}
                    for i, x in enumerate(arrays)
                ]
                flat = _Flat(self._model, leaves, tree)
                written = len(self._weights.written)
                found = _core.untraced(partial(self._exported, flat, arrays, free))
                if len(self._weights.written) > written:  # Earlier graphs took that for fixed.
                    self._programs, self._chosen = [], {}
                self._programs = [*self._programs[1 - _KEPT :], (kind, key[1], found)]
            if len(self._chosen) > _KEPT**2:
                self._chosen.clear()
            self._chosen[key] = found
        return self._chosen[key]

    def _exported(self, flat: _Flat, arrays: Sequence[Array], free: list[set[int]]) -> _Program:
        examples = [
            torch.empty(x.shape, dtype=tensors.torch_dtype(x.dtype), device=self._place)
            for x in arrays
        ]
        modes = {part: part.training for part in self._modes}
        try:
            _set_modes(self._modes)
            return _Program(flat, examples, free, self._weights)
        finally:
            _set_modes(modes)


def _set_modes(modes: Mapping[torch.nn.Module, bool]) -> None:
    for part, training in modes.items():
        part.training = training


def _array(x: Any, device: Device) -> Array:
    if isinstance(x, Tensor):
        return tensors.copied(x, device)
    return x if isinstance(x, Array) and x.device is device else mc.asarray(x, device=device)


def _write_back(array: Array, given: Any) -> None:
    if isinstance(given, Tensor):
        given.detach().copy_(tensors.as_tensor(array.copy(), given.device))
    elif given is not array:
        given[...] = array.read()


def _seed(drawing: torch.fx.Node, device: Device) -> Any:
    try:
        return mc.random.randint(2**63 - 1, size=(), device=device)
    except _core.Untraceable as stopped:
        stopped.add_note("The model draws random numbers. If it is in training mode, call eval().")
        stopped.add_note(place_of(drawing))
        raise


def convert(
    model: Callable[..., Any],
    example_inputs: Any = (),
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    device: Device | str | None = None,
) -> Converted:
    """`model`, a module or a function, as a function of our arrays with a copy of its weights.

    It takes the arguments and gives the results that `model` does, with arrays for tensors. Any
    other object among the results, such as a cache, becomes `None`. The examples are a tuple of
    arguments, a single tensor, or a dict of keywords. Other sizes and keywords may be passed later:
    `model` is then traced again if it must be, so leave its weights where and as they are.
    """
    if isinstance(model, torch.export.ExportedProgram):
        model = model.module()
    if not callable(model) or isinstance(model, torch.jit.ScriptModule):
        raise TypeError(
            f"convert: expected a module or a function in Python, got {type(model).__name__}"
        )
    if isinstance(example_inputs, Mapping) and example_kwargs is None:
        example_inputs, example_kwargs = (), example_inputs
    args = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
    leaves, tree = pytree.tree_flatten((args, dict(sorted((example_kwargs or {}).items()))))
    state = model.state_dict().values() if isinstance(model, torch.nn.Module) else ()
    place = next(
        (x.device for x in (*leaves, *state) if isinstance(x, Tensor)), torch.device("cpu")
    )
    if device is None:
        device = next((x.device for x in leaves if isinstance(x, Array)), tensors.device_for(place))
    converted = Converted(model, mc.device(device), place)
    arrays = [_array(each, mc.device(device)) for each in leaves if isinstance(each, _ARRAYS)]
    converted._program(leaves, tree, arrays)
    return converted
