"""What every module has: a mode, children, and state that can be saved and loaded."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from reprlib import recursive_repr
from typing import Any, NamedTuple, Self

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.creation import On, asarray
from metalcore.graph import dtypes
from metalcore.nn.arguments import FLOATS
from metalcore.transforms import recipes
from metalcore.transforms.values import cell_of

__all__ = ["Module", "Sequential"]

_NESTS = list, tuple, Mapping
_PLAIN = frozenset([bool, int, float, str, type(None)])


class Keys(NamedTuple):
    """What `load_state_dict(strict=False)` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class ModuleParameters(dict[str, Array]):
    """From `Module.parameters`. An optimiser that is given them keeps up with the module."""

    module: Module
    if_unused = "The function gets copies, which the module does not use. See nn.value_and_grad."


def weight_dtype(operation: str, dtype: Any) -> dtypes.DType:
    found = dtypes.float32 if dtype is None else dtypes.canonical(dtype)
    if found not in FLOATS:
        raise TypeError(f"{operation}: expected float32, float16 or bfloat16, got {found}")
    return found


def _items(value: object, around: tuple[int, ...]) -> list[tuple[Any, Any]]:
    """Of a list, tuple or dict that does not lie within itself."""
    if not isinstance(value, _NESTS) or id(value) in around:
        return []
    return list(value.items() if isinstance(value, Mapping) else enumerate(value))


def _held(name: str, value: object, around: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The modules and arrays that `value` is or holds, under dotted names."""
    if isinstance(value, (Module, Array)):
        yield name, value
        return
    for key, item in _items(value, around):
        if type(item) not in _PLAIN:
            yield from _held(f"{name}.{key}", item, (*around, id(value)))


def _replaced(value: Any, new: Mapping[int, Array], around: tuple[int, ...] = ()) -> Any:
    """`value`, with the arrays that it holds replaced by their ids. Lists and dicts stay the same."""
    if isinstance(value, Module | Array):
        return new.get(id(value), value)
    result = list(value) if isinstance(value, tuple) else value
    changed = False
    for key, item in _items(value, around):
        if (other := _replaced(item, new, (*around, id(value)))) is not item:
            result[key], changed = other, True
    if not changed or result is value:
        return value
    return getattr(value, "_make", type(value))(result)


def _whole_of_each(arrays: Iterable[Array]) -> dict[int, Array]:
    """By their ids, the first of them that has all of the same memory, or else themselves."""
    arrays, wholes = list(arrays), dict[object, Array]()
    for x in arrays:
        if x.size == x._cell.layout.size and x.dtype is x._cell.dtype and not x._layout.repeats():
            wholes.setdefault(x._cell, x)
    return {id(x): wholes.get(x._cell, x) for x in arrays}


class Module:
    """A layer or a model. Among its attributes, and in their lists, tuples and dicts, arrays are its
    state and modules its children. A subclass defines `forward`."""

    training = True
    _buffers = frozenset[str]()
    _frozen = frozenset[str]()
    _edition = 0

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name != "training":
            vars(self)["_edition"] = self._edition + 1
        recipes.note_change()

    def _state_for_jit(self) -> Hashable:
        return self.training, self._edition

    def forward(self, *args: Any, **named: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: expected a forward method, got none")

    def __call__(self, *args: Any, **named: Any) -> Any:
        recipes.consult(self._state_for_jit)
        return self.forward(*args, **named)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules among its attributes. One in a list has a name such as `layers.0`."""
        return ((name, x) for name, x in self._all_held() if isinstance(x, Module))

    def _all_held(self) -> list[tuple[str, Any]]:
        others = (item for item in vars(self).items() if type(item[1]) not in _PLAIN)
        return [pair for name, value in others for pair in _held(name, value)]

    def _tree(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Each module under each of its names. A reference back to a parent is not followed."""
        if id(self) not in above:
            yield prefix, self
            for name, child in self.named_children():
                yield from child._tree(f"{prefix}{name}.", (*above, id(self)))

    def modules(self) -> Iterator[Module]:
        """Itself and all that lie under it, once each."""
        return iter({id(module): module for _, module in self._tree()}.values())

    def train(self, mode: bool = True) -> Self:
        """Sets the mode here and below. Dropout and batch statistics apply only in training."""
        for module in self.modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def _own_state(self) -> dict[str, Array]:
        return {name: x for name, x in self._all_held() if isinstance(x, Array)}

    def state_dict(self) -> dict[str, Array]:
        """Its arrays themselves, not copies, under dotted names."""
        return {
            prefix + name: x
            for prefix, module in self._tree()
            for name, x in module._own_state().items()
        }

    def register_buffer(self, name: str, array: Array | None) -> None:
        """Adds state that is saved and moved, but never trained."""
        self._buffers |= {name}
        setattr(self, name, array)

    def parameters(self) -> ModuleParameters:
        """The floats of its state that are neither buffers nor frozen. Arrays that are tied, as the
        same one or as a view of another, are one parameter under its first name."""
        state, fixed = [], []
        for prefix, module in self._tree():
            recipes.consult(module._state_for_jit)
            for name, x in module._own_state().items():
                state.append((prefix + name, x))
                untrained = name.partition(".")[0] in module._buffers or name in module._frozen
                if untrained or dtypes.kind_of(x.dtype) not in "fc":
                    fixed.append(x)
        wholes, found = _whole_of_each(x for _, x in state), ModuleParameters()
        left_out = {id(wholes[id(x)]) for x in fixed}
        for name, x in state:
            if wholes[id(x)] is x and id(x) not in left_out:
                found[name] = x
                left_out.add(id(x))
        found.module = self
        return found

    def _freezing(self, operation: str, names: tuple[str, ...], frozen: bool) -> Self:
        if unknown := set(names) - self.state_dict().keys():
            raise ValueError(f"{operation}: expected names in state_dict(), got {sorted(unknown)}")
        for prefix, module in self._tree():
            own = {name for name in module._own_state() if not names or prefix + name in names}
            module._frozen = module._frozen | own if frozen else module._frozen - own
        return self

    def freeze(self, *names: str) -> Self:
        """Leaves these arrays, or all here and below, out of `parameters`."""
        return self._freezing("freeze", names, True)

    def unfreeze(self, *names: str) -> Self:
        """Undoes `freeze`."""
        return self._freezing("unfreeze", names, False)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Keys:
        """Copies arrays of ours, NumPy's or PyTorch's into its own, converting dtype and device.

        It raises `ValueError`, and changes nothing, if a shape differs, or with `strict` if a name
        is missing or unknown.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state_dict).__name__}")
        own = self.state_dict()
        # An array that has several names needs only one of them.
        loaded = {id(x) for name, x in own.items() if name in state_dict}
        keys = Keys(
            # PyTorch too does without this counter, which older checkpoints lack.
            [n for n in own if id(own[n]) not in loaded and not n.endswith("num_batches_tracked")],
            [n for n in state_dict if n not in own],
        )
        given = {
            name: asarray(
                x.detach() if hasattr(x, "detach") else x, device=own[name].device, copy=True
            )
            for name, x in state_dict.items()
            if name in own
        }
        faults = [
            f"expected {name!r} of shape {own[name].shape}, got {x.shape}"
            for name, x in given.items()
            if x.shape != own[name].shape
        ]
        if strict:
            faults += [
                f"expected {n!r} of shape {own[n].shape}, got none" for n in keys.missing_keys
            ]
            faults += [f"expected no {n!r}, got one" for n in keys.unexpected_keys]
        if faults:
            raise ValueError(f"load_state_dict of {type(self).__name__}: " + ";\n  ".join(faults))
        for name, x in given.items():
            own[name][...] = x.astype(own[name].dtype, copy=False)
        return keys

    def to(self, *targets: Any, device: On = None, dtype: Any = None) -> Self:
        """Moves its state to a device, and converts the floats in it to a dtype."""
        for target in targets:
            is_device = hasattr(target, "driver") or (
                isinstance(target, str) and "float" not in target
            )
            device, dtype = (target, dtype) if is_device else (device, target)
        wanted = None if dtype is None else weight_dtype("to", dtype)
        state = {id(x): x for x in self.state_dict().values()}
        tied = {
            whole._cell for key, whole in _whole_of_each(state.values()).items() if key != id(whole)
        }

        def converted(x: Array) -> Array:
            kernels.eval(x := asarray(x, wanted if x.dtype in FLOATS else None, device=device))
            return x

        cells = {x._cell: cell_of(x) for x in state.values() if x._cell in tied}
        cells = {cell: converted(x) for cell, x in cells.items()}
        moved = {
            key: cells[x._cell]._as(x._layout)
            if x._cell in tied and x.dtype is x._cell.dtype
            else converted(x)
            for key, x in state.items()
        }
        for module in self.modules():
            for name, value in list(vars(module).items()):
                if (other := _replaced(value, moved)) is not value:
                    setattr(module, name, other)
            module._edition += 1
            module._moved()
        return self

    def _moved(self) -> None:
        """Called once `to` has replaced its arrays with ones in C order."""

    @recursive_repr()
    def __repr__(self) -> str:
        parts = [f"{name}={x.dtype}{list(x.shape)}" for name, x in self._own_state().items()]
        lines = "".join(f"\n({name}): {child!r}" for name, child in self.named_children())
        below = lines.replace("\n", "\n  ") + "\n" if lines else ""
        return f"{type(self).__name__}({', '.join(parts)}{below})"


class Container(Module):
    """A module whose children are the items of its `_layers`."""

    def _checked(self, module: object) -> Module:
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__}: expected modules, got {type(module).__name__}")
        self._edition += 1  # It is about to become a child.
        return module

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return ((name.removeprefix("_layers."), x) for name, x in super().named_children())

    def __getattr__(self, name: str) -> Module:
        try:
            return vars(self)["_layers"][name]  # type: ignore[no-any-return]
        except (KeyError, TypeError):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None


class Sequential(Container):
    """Modules applied in turn, given as arguments or as one dict by name."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        self._layers: dict[str, Module] = {}
        named = modules[0] if len(modules) == 1 and isinstance(modules[0], Mapping) else None
        for name, module in (dict(enumerate(modules)) if named is None else named).items():
            self._layers[str(name)] = self._checked(module)

    def append(self, module: Module) -> Self:
        """Adds a last module."""
        self._layers[str(len(self))] = self._checked(module)
        return self

    def forward(self, input: Any) -> Any:
        for module in self._layers.values():
            input = module(input)
        return input

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._layers.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._layers.items())[index]))
        return list(self)[index]

    def __setitem__(self, index: int, module: Module) -> None:
        self._layers[list(self._layers)[index]] = self._checked(module)
