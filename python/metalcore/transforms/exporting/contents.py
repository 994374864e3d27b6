"""Gathers plans into the tensors of a file. docs/program-format.md defines what they say."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from metalcore.array.core import Array
from metalcore.transforms.exporting import names, scratch
from metalcore.transforms.exporting.container import StoredTensor
from metalcore.transforms.exporting.planning import MemoryPlan
from metalcore.transforms.exporting.rehearsal import Call, Code, Memory, plain
from metalcore.transforms.exporting.targets import ExportTarget

_compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def tensor_of(x: Array) -> StoredTensor:
    return StoredTensor(x.dtype, x.shape, x.read)


class Contents:
    """Kernels, calls and weights are numbered as they are first used, and shared by the plans."""

    def __init__(self, inputs: Sequence[Hashable], outputs: int, state: Sequence[Hashable]) -> None:
        self.regions = {key: 1 + n for n, key in enumerate(inputs)}
        self.first_output = 1 + len(inputs)
        self.regions |= {key: self.first_output + outputs + n for n, key in enumerate(state)}
        self.first_weight = self.first_output + outputs + len(state)
        self.weights: dict[Hashable, int] = {}
        """A captured array by its cell, and a constant by its bytes."""
        self.kernels: dict[Code, int] = {}
        self.calls: dict[str, int] = {}
        self.plans: list[str] = []

    def _call(self, call: Call) -> int:
        if "kernel" in call:
            call = call | {"kernel": self.kernels.setdefault(call["kernel"], len(self.kernels))}
        return self.calls.setdefault(_compact(call), len(self.calls))

    def add(self, plan: MemoryPlan, shapes: Sequence[Sequence[int]]) -> None:
        """`shapes` are those of its outputs."""
        regions = {memory: self.first_output + n for n, memory in enumerate(plan.outputs)}
        uses = []
        for launch in plan.launches:
            uses.append(
                [each for each, _, _ in launch.spans if not self._placed(each, plan, regions)]
            )
        offsets, size = scratch.laid_out(uses)
        launches = []
        for call, spans in plan.launches:
            launches.append(words := [self._call(call)])
            for memory, offset, nbytes in spans:
                words += regions.get(memory, 0), offsets.get(memory, 0) + offset, nbytes
        self.plans.append(_compact({"outputs": shapes, "scratch": size, "launches": launches}))

    def _placed(self, memory: Memory, plan: MemoryPlan, regions: dict[Memory, int]) -> bool:
        """Gives memory that is not scratch its region."""
        key = plan.arrays.get(memory, memory.content)
        if key is not None:
            regions[memory] = self.regions.get(key) or (
                self.first_weight + self.weights.setdefault(key, len(self.weights))
            )
        return memory in regions

    def tensors(
        self, profile: ExportTarget, interface: Mapping[str, Any], paths: Mapping[Any, str]
    ) -> tuple[dict[str, Any], dict[str, StoredTensor], dict[str, StoredTensor]]:
        """The description, the plans and sources, and the weights. `paths` names captured arrays."""
        sources: dict[str, str] = {}
        kernels = [
            {
                "name": code.name,
                "source": sources.setdefault(
                    profile.preamble + code.text(), f"sources/{len(sources)}.metal"
                ),
                "fast_math": code.origin.fast_math,
                "constants": [[key, plain(value)] for key, value in code.constants],
            }
            for code in self.kernels
        ]
        labels = names.distinct(f"weights/{paths.get(k, n)}" for k, n in self.weights.items())
        weights = {
            label: StoredTensor.of(key, aligned=True)
            if isinstance(key, bytes)
            else tensor_of(whole(key))
            for label, key in zip(labels, self.weights, strict=True)
        }
        description = {"target": profile.name, "features": profile.needs, **interface}
        description |= {"weights": labels, "kernels": kernels, "built": None}
        calls, plans = (",\n".join(lines) for lines in (self.calls, self.plans))
        texts = {"plans.json": f'{{"calls":[\n{calls}\n],"plans":[\n{plans}\n]}}\n'}
        texts |= {name: text for text, name in sources.items()}
        return (
            description,
            {name: StoredTensor.of(text.encode()) for name, text in texts.items()},
            weights,
        )


def whole(cell: Any) -> Array:
    return Array(cell, cell.layout, cell.dtype)
