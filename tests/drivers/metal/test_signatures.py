"""The simulator's methods, against the metadata that PyObjC generates from Apple's headers."""

import ast
import subprocess
import sys
import zipfile

import pytest

from metal_simulator.build import locked

REQUIREMENT = "pyobjc-framework-Metal==13.1"
# PyObjC's own codes for BOOL and for a char that is a number.
SPELLINGS = {"Z": "B", "z": "C"}
# These are Objective-C classes. PyObjC lists the methods of protocols alone, and asks the runtime for
# the rest.
CLASSES = ("Descriptor", "Options", "Type", "Member", "Constant", "Values", "Manager", "Reflection")


@pytest.fixture(scope="module")
def declared():
    """The encodings of the result and the arguments, by selector. A selector may have several."""
    with locked("pyobjc-metal-13.1") as folder:
        if not list(folder.glob("*.whl")):
            command = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=1"]
            command += [
                "--only-binary=:all:",
                "--platform=macosx_14_0_arm64",
                "--python-version=3.12",
            ]
            if subprocess.run(
                [*command, "-d", folder, REQUIREMENT], capture_output=True
            ).returncode:
                pytest.skip(f"pip could not download {REQUIREMENT}")
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            tree = ast.parse(wheel.read("Metal/_metadata.py"))

    def spell(entry):
        code = entry.get("type", "?")
        code = code.decode() if isinstance(code, bytes) else code
        return SPELLINGS.get(code, code)

    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "r":
            owner, selector = (ast.literal_eval(argument) for argument in node.args[:2])
            if owner == b"NSObject":
                facts = ast.literal_eval(node.args[2])
                entries = [facts.get("retval", {}), *facts.get("arguments", {}).values()]
                found.setdefault(selector.decode(), []).append([spell(e) for e in entries])
    # PyObjC keeps one entry for `status`, that of MTLIOCommandBuffer, whose enumeration is signed.
    found["status"].append(["Q"])
    return found


def test_each_protocol_method_has_apples_signature(simulator, declared):
    methods = [
        (owner, selector, types)
        for owner, selector, types in simulator.methods()
        if owner.startswith("MTL")
        and not owner.endswith(CLASSES)
        and selector != "respondsToSelector:"
    ]
    assert len(methods) > 70
    wrong = [
        (owner, selector, types, declared.get(selector))
        for owner, selector, types in methods
        if types not in declared.get(selector, [])
    ]
    assert wrong == []
