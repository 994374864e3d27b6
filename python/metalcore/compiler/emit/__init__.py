"""Writes a kernel's body as MSL, in the template that suits it."""

from __future__ import annotations

from collections.abc import Mapping

from metalcore.compiler.bodies import Body
from metalcore.compiler.emit import cpu_map, cpu_row, gpu_map, gpu_row
from metalcore.compiler.emit.writer import FORMS, Form, KernelSource, Writer
from metalcore.compiler.nodes import Node
from metalcore.compiler.target import MAX_ARGUMENT_BYTES


def source_of(
    body: Body, in_place: Mapping[Node, Node], sized: bool, form: Form = FORMS[0]
) -> KernelSource:
    """`in_place` gives, for some outputs, the input whose memory they take. With `sized`, sizes are
    compiled in."""
    writer = Writer(body, in_place, sized, form)
    if body.target.gpu:
        launch = gpu_row.write(writer) if body.loop else gpu_map.write(writer)
    else:
        launch = cpu_row.write(writer) if body.loop else cpu_map.write(writer)
    source = writer.source(launch)
    return (
        source
        if len(source.arguments) <= MAX_ARGUMENT_BYTES
        else source_of(body, in_place, True, form)
    )
