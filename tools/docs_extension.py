"""For MkDocs, which reads the source and runs none of it."""

from typing import Any

import griffe


class AsImported(griffe.Extension):
    def on_module_members(self, *, mod: griffe.Module, **_: Any) -> None:
        if mod.path == "metalcore":
            # It is a function to type checkers, which would hide the package.
            mod.members.pop("array", None)
        elif mod.path == "metalcore.array.namespace":
            mod.exports = list(mod.members)

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        """Does what `methods.attach` does, for those methods that say more than their type."""
        for name, member in pkg["array.methods.Methods"].members.items():
            if member.has_docstring:
                pkg["array.ndarray.Array"].set_member(name, member)
