"""The check declares the names and overloads that Apple's headers for MSL 3.1 do.

Set METALCORE_APPLE_HEADERS to the folder that holds `metal_stdlib`, such as Xcode's.
"""

import os
import re
import subprocess
from collections import defaultdict

import pytest

from metalcore.check import library

FOLDER = os.environ.get("METALCORE_APPLE_HEADERS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="METALCORE_APPLE_HEADERS is not set")

_SCOPES = "metal", "metal::fast", "metal::precise"
_NUMBER = r"(?:thread )?(?:bool|u?char|u?short|u?int|u?long|half|float|bfloat)[234]?&?"
_PLAIN = re.compile(rf"({_NUMBER}) (\w+)\(((?:{_NUMBER}(?:, )?)+)\)")


def _outermost(text):
    """Each declaration in a namespace, without its body, after that namespace."""
    scopes, start = [], 0
    for mark in re.finditer(r"[{};]", text):
        head, start = " ".join(text[start : mark.start()].split()), mark.end()
        if all(scopes) and mark[0] != "}" and not head.startswith("namespace"):
            yield "::".join(scopes), head
        if mark[0] == "{":
            scopes.append(head.removeprefix("namespace ") * head.startswith("namespace "))
        elif mark[0] == "}":
            scopes.pop()


def _declarations(source, *options):
    command = ["c++", "-E", "-P", "-xc++", "-nostdinc", "-undef", "-w", *options, "-"]
    text = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    text = re.sub(r"^#.*|__attribute__\(\(.*?\)\)|\b(inline|constexpr)\b", "", text, flags=re.M)
    return [(scope, head) for scope, head in _outermost(text) if scope in _SCOPES]


@pytest.fixture(scope="module")
def apples():
    macros = "__METAL_VERSION__=310", "__METAL_MACOS__", "__METAL__", "__cpp_variable_templates"
    source = "#include <metal_types>\n#include <metal_stdlib>"
    return _declarations(source, f"-I{FOLDER}", *(f"-D{macro}" for macro in macros))


@pytest.fixture(scope="module")
def ours():
    names = {*library._functions(True), "texture2d", "bfloat"}
    return _declarations(library.prelude(names, 310, library=True))


def _plain_overloads(declarations):
    """Of the functions that take numbers alone and are no templates, by name."""
    found = defaultdict(set)
    for scope, head in declarations:
        head = head.replace("__private", "thread")
        unnamed = re.sub(r"(?<=\w)( &| )(?!\w+&)\w+(?=[,)])", lambda m: m[1].strip(), head)
        if (match := _PLAIN.fullmatch(unnamed)) and match[2][0] != "_":
            found[f"{scope}::{match[2]}"].add((match[1], match[3]))
    return found


def _names(declarations):
    found = set()
    for _, head in declarations:
        while (simpler := re.sub(r"<[^<>]*>", "", head)) != head:
            head = simpler
        kind = re.search(r"\b(?:struct|class|enum|using)(?: class)? (\w+)", head)
        if match := kind or re.search(r"(\w+) ?(\(|=|$)", head):
            found.add(match[1])
    return found


def test_plain_overloads_are_apples(apples, ours):
    expected, found = _plain_overloads(apples), _plain_overloads(ours)
    del expected["metal::get_sample_position"]  # For fragment functions.
    assert sum(map(len, expected.values())) > 1900
    assert found == expected


def test_no_name_is_declared_that_apples_headers_lack(apples, ours):
    words = set(re.findall(r"\w+", " ".join(head for _, head in apples)))
    assert {
        name for name in _names(ours) - words if not re.match(r"_|mc_|delete$|.*__msl", name)
    } == set()
