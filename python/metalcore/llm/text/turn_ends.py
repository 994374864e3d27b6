"""The tokens that end a turn by their spelling alone, as in llama.cpp.

Many files leave them out of their metadata, or give them the type of ordinary text.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

_SPELLINGS = (
    *("</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>"),
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
    *("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", "<turn|>"),
    *("<EOT>", "_<EOT>", "[EOT]", "<end_of_utterance>"),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<|tool_response>"),
)
INFILL_ROLES = {
    "fim_pad": ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    "fim_rep": ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "fim_sep": ("<|file_sep|>",),
}
"""Where a code model leaves the file that it was filling in."""

# A spelling does not end the turn in a vocabulary that has all of its companions.
_UNLESS = (
    ("<|end|>", {"<|call|>", "<|return|>"}),
    ("<|end|>", {"<|call|>", "<|flush|>"}),
    ("<|end|>", {"<|calls|>", "<|return|>"}),
    ("<|end|>", {"<|calls|>", "<|flush|>"}),
    ("</s>", {"<|tool_response>"}),
)


def turn_ends(id_of: Callable[[str], int | None], assigned: Collection[str] = ()) -> list[int]:
    """`assigned` has the roles whose tokens the file itself names."""
    infill = (
        name for role, names in INFILL_ROLES.items() if role not in assigned for name in names
    )
    ids = {name: id for name in (*_SPELLINGS, *infill) if (id := id_of(name)) is not None}
    spared = {name for name, companions in _UNLESS if companions <= ids.keys()}
    return [id for name, id in ids.items() if name not in spared]
