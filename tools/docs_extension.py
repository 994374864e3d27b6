"""For MkDocs: `metalcore.array` is a function to type checkers, which would hide the package."""

from typing import Any

import griffe


class KeepArrayPackage(griffe.Extension):
    def on_module_members(self, *, mod: griffe.Module, **_: Any) -> None:
        if mod.path == "metalcore":
            mod.members.pop("array", None)
