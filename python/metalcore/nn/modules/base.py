"""What every module has: a mode, children, and state that can be saved and loaded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from reprlib import recursive_repr
from typing import Any, NamedTuple, Self

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.creation import On, asarray
from metalcore.graph import dtypes
from metalcore.nn.arguments import FLOATS

__all__ = ["Module", "Sequential"]


class Keys(NamedTuple):
    """What `load_state_dict(strict=False)` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class ModuleParameters(dict[str, Array]):
    """From `Module.parameters`. An optimiser that is given them keeps up with the module."""

    module: Module


def weight_dtype(operation: str, dtype: Any) -> dtypes.DType:
    found = dtypes.float32 if dtype is None else dtypes.canonical(dtype)
    if found not in FLOATS:
        raise TypeError(f"{operation}: expected float32, float16 or bfloat16, got {found}")
    return found


def _held(name: str, value: object, around: tuple[int, ...]) -> Iterator[tuple[str, Module]]:
    """The modules that `value` is or holds, under dotted names."""
    if isinstance(value, Module):
        yield name, value
    elif isinstance(value, list | tuple | Mapping) and id(value) not in around:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _held(f"{name}.{key}", item, (*around, id(value)))


class Module:
    """A layer or a model. Attributes that are arrays are its state, and those that are modules its
    children, as are the modules in its lists, tuples and dicts. A subclass defines `forward`."""

    training = True
    _buffers = frozenset[str]()
    _frozen = frozenset[str]()

    def forward(self, *args: Any, **named: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: expected a forward method, got none")

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self.forward(*args, **named)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules among its attributes. One in a list has a name such as `layers.0`."""
        for name, value in vars(self).items():
            yield from _held(name, value, ())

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
        return {name: x for name, x in vars(self).items() if isinstance(x, Array)}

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
        """The floats of its state that are neither buffers nor frozen, each under its first name."""
        named: dict[int, tuple[str, Array]] = {}
        fixed = set()
        for prefix, module in self._tree():
            for name, x in module._own_state().items():
                named.setdefault(id(x), (prefix + name, x))
                if name in module._buffers | module._frozen or dtypes.kind_of(x.dtype) not in "fc":
                    fixed.add(id(x))
        found = ModuleParameters(pair for key, pair in named.items() if key not in fixed)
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
        moved: dict[int, tuple[Array, Array]] = {}  # Tied arrays stay tied.
        for module in self.modules():
            for name, x in module._own_state().items():
                if id(x) not in moved:
                    moved[id(x)] = (
                        x,
                        asarray(x, wanted if x.dtype in FLOATS else None, device=device),
                    )
                    kernels.eval(moved[id(x)][1])
                setattr(module, name, moved[id(x)][1])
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
