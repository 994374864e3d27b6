"""`export`."""

from __future__ import annotations

import itertools
import json
import os
import secrets
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from metalcore import _core
from metalcore.array.conversion import asarray
from metalcore.array.core import Array
from metalcore.compiler import tuning
from metalcore.runtime import Device, registry
from metalcore.runtime.buffer import bytes_of
from metalcore.transforms.exporting import branches, container, names, planning, sizes, targets
from metalcore.transforms.exporting.container import StoredTensor
from metalcore.transforms.exporting.contents import Contents, tensor_of, whole
from metalcore.transforms.exporting.rehearsal import Rehearsal
from metalcore.transforms.exporting.tracing import Traced, Tracer


def export(
    function: Callable[..., Any],
    path: str | os.PathLike[str],
    /,
    *example_args: Any,
    target: str | None = None,
    dynamic: sizes.Given | None = None,
    built: bool | str = False,
) -> None:
    """Writes `function` as a program, which `load_program`, C++ and C can run.

    Arrays among `example_args` give the inputs their shapes and dtypes, and every other argument
    is fixed. Arrays that the function captures are its weights, and those that it updates in place
    are its state. Nothing is computed, and no array changes.

    `target` is `"apple"`, `"cuda"` or `"cpu"`; by default, the kind of the arrays' device.
    `dynamic` is `{input: {axis: Dynamic(name, bound)}}`, with an input's name or position.
    `built` adds the machine code of a CPU program, for this processor's level or one that it
    names, such as `"x86-64-v3"`.
    """
    if not callable(function):
        raise TypeError(f"export: expected a function, got {type(function).__name__}")
    if any(kind.__module__ == "torch.nn.modules.module" for kind in type(function).__mro__):
        raise TypeError(
            f"export: expected a function of arrays, got PyTorch's {type(function).__name__}. Pass "
            "what metalcore.integrations.torch.convert makes of it."
        )
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"export: expected a path after the function, got {type(path).__name__}")
    parameters = names.parameters_of(function, len(example_args))
    arguments = dict(zip(parameters, example_args, strict=True))
    device, examples, fixed = _sorted_out(function, arguments)
    profile = targets.profile(target, device)
    if built and profile.name != "cpu":
        raise ValueError(f"export: expected the target 'cpu' with built, got '{profile.name}'")
    free, axes = sizes.declared(dynamic, parameters, examples)
    # What the device has already found to be fastest is used, and nothing is timed.
    tuned = not free and profile.name == targets.kind_of(device) and tuning.mode() != "off"
    tune = tuning.Tuner(device, 0, lambda _: None) if tuned else None

    with _replacing(Path(path)) as file, closing(Rehearsal(profile)) as rehearsal:
        traces = _traces(Tracer(function, device, arguments, examples), free, axes)
        first = next(traces)
        cut = bool(free) and planning.may_cut(rehearsal, first)
        state = first.written()
        _check_state(first, examples, axes)
        inputs = [name for name in examples if name not in state]
        contents = Contents(inputs, len(first.outputs), state)
        shapes, cells = [], set[Hashable]()
        for traced in traces if free else [first]:
            shapes.append([traced.listing[slot][1].shape for _, slot in traced.outputs])
            cells.update(key for key in traced.arrays if key not in examples)
            contents.add(planning.plan(rehearsal, traced, bool(free), tune, cut), shapes[-1])

        paths = names.captured(function, cells)
        described, initial = _state(state, examples, paths)
        interface = {
            "sizes": [{"name": size.name, "values": size.values} for size in free],
            "inputs": [_array(name, examples[name].dtype, axes[name]) for name in inputs],
            "outputs": _outputs(first, shapes, free),
            "state": described,
            "python": {"parameters": parameters, "fixed": fixed, "result": first.result},
        }
        description, texts, weights = contents.tensors(profile, interface, paths)
        _write(file, description, texts | initial | weights)
        if built:
            texts |= _build(file, description, "" if built is True else built)
            _write(file, description, texts | initial | weights)


def _sorted_out(
    function: Callable[..., Any], arguments: Mapping[str, Any]
) -> tuple[Device, dict[str, Array], dict[str, str]]:
    """The device, the arrays by their names, and the text of each other value."""
    leaves = [leaf for name, x in arguments.items() for leaf in names.leaves(name, x)]
    if len(dict(leaves)) < len(leaves):
        raise ValueError(f"export: expected distinct names, got {[name for name, _ in leaves]}")
    for name, x in leaves:
        if isinstance(x, Mapping) and any(map(names.is_array, x.values())):
            raise TypeError(
                f"export: expected a dict of arrays for '{name}', got {type(x).__name__}. Convert it "
                "with dict()."
            )
    found = next((x for _, x in leaves if isinstance(x, Array)), None)
    found = names.first_captured(function) if found is None else found
    device = registry.device() if found is None else found.device
    examples = {n: asarray(x, device=device) for n, x in leaves if names.is_array(x)}
    return device, examples, {name: repr(x) for name, x in leaves if name not in examples}


def _traces(
    tracer: Tracer, free: Sequence[sizes.Dynamic], axes: Mapping[str, sizes.Axes]
) -> Iterator[Traced]:
    """One at the bounds, and then one for each choice of the sizes."""

    @contextmanager
    def shapes_at(chosen: Mapping[str, int]) -> Iterator[dict[str, tuple[int, ...]]]:
        try:
            yield {name: sizes.shape_at(each, chosen) for name, each in axes.items()}
        except Exception as error:
            if chosen:
                error.add_note(f"export: the dynamic sizes were {chosen}")
            raise

    with shapes_at({size.name: size.values[-1] for size in free}) as shapes:
        first = tracer.repeatable(shapes)
    yield first
    paths: branches.Paths | None = None
    for values in itertools.product(*(size.values for size in free)):
        chosen = {size.name: value for size, value in zip(free, values, strict=True)}
        with shapes_at(chosen) as shapes, branches.followed() as taken:
            traced = tracer.trace(shapes)
        paths = taken if paths is None else paths
        if line := branches.parting(paths, taken):
            raise ValueError(
                f"export: expected a function that does not branch on a dynamic size, got one that "
                f"takes another way at {line} for {chosen}"
            )
        if _kinds(traced) != _kinds(first):
            raise ValueError(
                f"export: expected the same outputs and state at each size, got others for {chosen}"
            )
        yield traced


def _kinds(traced: Traced) -> object:
    outputs = [(name, *traced.listing[slot][1:3]) for name, slot in traced.outputs]
    return [(name, len(layout.shape), dtype) for name, layout, dtype in outputs], set(
        traced.written()
    )


def _check_state(
    traced: Traced, examples: Mapping[str, Array], axes: Mapping[str, sizes.Axes]
) -> None:
    cells = [examples[key]._cell if isinstance(key, str) else key for key in traced.arrays]
    written = traced.written()
    for key, cell in zip(traced.arrays, cells, strict=True):
        if key not in written:
            continue
        name = f"'{key}'" if isinstance(key, str) else "a captured array"
        if cells.count(cell) > 1:
            raise ValueError(
                f"export: expected {name}, which the function updates in place, to have memory of "
                "its own, got memory that an argument shares"
            )
        if isinstance(key, str) and any(isinstance(each, str) for each in axes[key]):
            raise ValueError(
                f"export: expected a fixed shape for {name}, which is state because the function "
                f"updates it in place, got {axes[key]}. Update a copy, and return that."
            )


def _array(name: str, dtype: np.dtype[Any], shape: Sequence[int | str | None]) -> dict[str, Any]:
    return {"name": name, "dtype": dtype.name, "shape": shape}


def _outputs(
    first: Traced, shapes: Sequence[Sequence[Sequence[int]]], free: Sequence[sizes.Dynamic]
) -> list[dict[str, Any]]:
    """An extent is a number, a dynamic size's name, or `None` if it varies in another way."""
    courses = zip(*itertools.product(*(size.values for size in free)), strict=True)
    known = {course: size.name for size, course in zip(free, courses, strict=True)}
    described = []
    for number, (name, slot) in enumerate(first.outputs):
        extents = zip(*(each[number] for each in shapes), strict=True)
        shape = [each[0] if len(set(each)) == 1 else known.get(each) for each in extents]
        described.append(_array(name, first.listing[slot][2], shape))
    return described


def _state(
    keys: Sequence[Hashable], examples: Mapping[str, Array], paths: Mapping[object, str]
) -> tuple[list[dict[str, Any]], dict[str, StoredTensor]]:
    """Its description, and those of its first values that are not all zeros."""
    captured = [key for key in keys if key not in examples]
    labels = names.distinct([*examples, *(paths.get(key, "state") for key in captured)])
    label_of = dict(zip([*examples, *captured], labels, strict=True))
    described, tensors = [], {}
    for key in keys:
        x, name = examples[key] if isinstance(key, str) else whole(key), label_of[key]
        initial = f"state/{name}" if bytes_of(x.read()).any() else None
        described.append(_array(name, x.dtype, x.shape) | {"initial": initial})
        if initial:
            tensors[initial] = tensor_of(x)
    return described, tensors


def _write(
    file: IO[bytes], description: Mapping[str, Any], tensors: Mapping[str, StoredTensor]
) -> None:
    file.seek(0)
    file.truncate()
    text = json.dumps(description, indent=1, allow_nan=False).encode()
    container.write(file, {"program.json": StoredTensor.of(text), **tensors})


def _build(file: IO[bytes], description: dict[str, Any], level: str) -> dict[str, StoredTensor]:
    """Builds the kernels of the file as it is, and adds them to `description`."""
    platform, level, libraries = _core.build_program(targets.host()._handle, file.name, level)
    labels = {key: f"built/{number}.so" for number, key in enumerate(libraries)}
    description["built"] = {"platform": platform, "level": level, "libraries": labels}
    return {labels[key]: StoredTensor.of(code) for key, code in libraries.items()}


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` once it is whole. The old one may be mapped."""
    path = path.resolve()
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise ValueError(
            f"export: expected the path of a file in a folder that exists, got '{path}'"
        )
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("x+b") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
