"""Builds a `tokenizers` pipeline from the vocabulary in a GGUF file."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import tokenizers
from gguf import TokenType
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers

from metalcore.llm.files.checkpoint import FileSettings
from metalcore.llm.text.tokenizer import Tokenizer
from metalcore.llm.text.turn_ends import INFILL_ROLES, turn_ends

# A file names its way of cutting text into words, and does not spell it out.
_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _words(digits: int) -> str:
    return (
        rf"{_ENDINGS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
    )


def _cased_words(digits: int, ending: str) -> str:
    """A capital starts a new word."""
    return (
        rf"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
        rf"|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
    )


_WORDS = {
    **dict.fromkeys(["llama3", "cl100k"], _words(3)),
    "qwen2": _words(1),
    "o200k": _cased_words(3, f"{_ENDINGS}?"),
    "tekken": _cased_words(1, ""),
}
_STYLES = {
    "default": "default",
    **dict.fromkeys(["gpt-2", "phi-2"], "gpt2"),
    **dict.fromkeys(["smollm", "starcoder"], "smollm"),
    **dict.fromkeys(["llama3", "llama-v3", "llama-bpe", "falcon3", "lfm2"], "llama3"),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], "qwen2"),
    **dict.fromkeys(["dbrx", "smaug-bpe"], "cl100k"),
    "gpt-4o": "o200k",
    **dict.fromkeys(["tekken", "pixtral"], "tekken"),
}
# In these, a word that is a token is not built up by merges, and a text has a start token.
_WHOLE_WORDS = ("llama3", "tekken")
# The cuts that llama.cpp makes, one after another, for a file that names no style.
_DEFAULT_CUTS = (
    r"[\p{P}$+<=>^~|]+",
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)",
    r"\p{N}+",
    r"[0-9]{3}",
)
# What templates call the tokens that a file has roles for.
_NAMES = {
    **{"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token"},
    **{"seperator": "sep_token", "cls": "cls_token", "mask": "mask_token"},
}
_SENTENCE_PIECE_IDS = {"unknown": 0, "bos": 1, "eos": 2}
# Keys that ask for what is not supported, unless they have one of these values.
_ONLY: dict[str, tuple[object, ...]] = {
    "ggml.normalizer.lowercase": (False,),
    "ggml.normalizer.strip_accents": (False,),
    "ggml.suppress_tokens": ([],),
}


def _byte_level(settings: FileSettings, ids: dict[str, int]) -> Any:
    style = _STYLES.get(settings.get("ggml.pre", str, "default"))
    if style is None:
        raise settings.error("ggml.pre", f"one of {', '.join(_STYLES)}")
    merges = []
    for merge in settings.get("ggml.merges", list, []):
        first, _, second = str(merge).partition(" ")
        if first not in ids or second not in ids or first + second not in ids:
            raise settings.error("ggml.merges", "pairs of tokens that make tokens")
        merges.append((sys.intern(first), sys.intern(second)))  # There may be 300,000.
    pipeline = tokenizers.Tokenizer(models.BPE(ids, merges, ignore_merges=style in _WHOLE_WORDS))
    steps: list[Any] = []
    if style == "smollm":
        steps.append(pre_tokenizers.Digits(individual_digits=True))
    elif style == "default":
        steps += [pre_tokenizers.Split(Regex(cut), "isolated") for cut in _DEFAULT_CUTS]
    elif style != "gpt2":
        steps.append(pre_tokenizers.Split(Regex(_WORDS[style]), "isolated"))
    steps.append(
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=style in ("gpt2", "smollm"))
    )
    pipeline.pre_tokenizer = pre_tokenizers.Sequence(steps)
    if style == "qwen2":
        pipeline.normalizer = normalizers.NFC()
    pipeline.decoder = decoders.ByteLevel()
    return pipeline


def _sentence_piece(settings: FileSettings, ids: dict[str, int], kinds: list[int]) -> Any:
    scores = settings.get("ggml.scores", list)
    if len(scores) != len(kinds):
        raise settings.error("ggml.scores", f"{len(kinds)} scores")
    # SentencePiece joins whichever neighbours make the token with the best score.
    normal = [token for token, id in ids.items() if kinds[id] == TokenType.NORMAL]
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(normal, key=lambda token: -scores[ids[token]])
        for cut in range(1, len(token))
        if token[:cut] in ids and token[cut:] in ids
    ]
    unknown = next((token for token, id in ids.items() if kinds[id] == TokenType.UNKNOWN), None)
    pipeline = tokenizers.Tokenizer(
        models.BPE(ids, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True)
    )
    into: list[Any] = [normalizers.Replace(" ", "▁")]
    back: list[Any] = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if settings.get("ggml.add_space_prefix", bool, True):
        into.insert(0, normalizers.Prepend("▁"))
        back.append(decoders.Strip(" ", 1, 0))
    pipeline.normalizer = normalizers.Sequence(into)
    pipeline.decoder = decoders.Sequence(back)
    return pipeline


def _roles(settings: FileSettings, count: int, usual: Mapping[str, int]) -> dict[str, int]:
    """The id of each token that has a role, such as bos."""
    roles = (*_NAMES, "eot", "eom", *INFILL_ROLES)
    given = [(role, settings.get(f"ggml.{role}_token_id", int, -1)) for role in roles]
    return {role: id for role, id in (*usual.items(), *given) if 0 <= id < count}


def _added(settings: FileSettings, roles: Mapping[str, int], role: str, usual: bool) -> list[int]:
    """The token that goes before or after every text, if there is one."""
    if not settings.get(f"ggml.add_{role}_token", bool, usual and role in roles):
        return []
    if role not in roles:
        raise settings.error(f"ggml.{role}_token_id", f"a token, since add_{role}_token is true,")
    return [roles[role]]


def tokenizer_of(settings: FileSettings, architecture: str = "") -> Tokenizer:
    """`settings` is the metadata under `tokenizer.`."""
    model = settings.get("ggml.model", str, "none")
    if model not in ("gpt2", "llama"):
        raise settings.error("ggml.model", "a tokenizer of kind gpt2 or llama")
    settings.only(_ONLY)
    tokens = [str(token) for token in settings.get("ggml.tokens", list)]
    kinds = settings.get("ggml.token_type", list, [TokenType.NORMAL] * len(tokens))
    if len(kinds) != len(tokens):
        raise settings.error("ggml.token_type", f"{len(tokens)} types")
    ids = {token: id for id, token in enumerate(tokens)}
    roles = _roles(settings, len(tokens), _SENTENCE_PIECE_IDS if model == "llama" else {})
    spelled = turn_ends(ids.get, roles)
    pipeline = (
        _byte_level(settings, ids) if model == "gpt2" else _sentence_piece(settings, ids, kinds)
    )
    kinds = [TokenType.CONTROL if id in spelled else kind for id, kind in enumerate(kinds)]
    # The files do not record that Phi-3's added tokens take the spaces after them.
    strips = architecture == "phi3" and model == "llama"
    pipeline.add_tokens(
        [
            AddedToken(
                token,
                normalized=False,
                special=kind != TokenType.USER_DEFINED,
                rstrip=strips and token not in ("<unk>", "<s>", "<|endoftext|>"),
            )
            for token, kind in zip(tokens, kinds, strict=True)
            if kind in (TokenType.CONTROL, TokenType.UNKNOWN, TokenType.USER_DEFINED)
        ]
    )
    usual = model == "llama" or _STYLES[settings.get("ggml.pre", str, "default")] in _WHOLE_WORDS
    prefix = _added(settings, roles, "bos", usual)
    return Tokenizer(
        pipeline,
        start=roles.get("bos", roles.get("eos", 0)),
        prefix=prefix,
        suffix=_added(settings, roles, "eos", False),
        # Publishers take the start token out of a GGUF file's template, since llama.cpp adds it.
        chat_prefix=prefix,
        stops=[*spelled, *(roles[r] for r in ("eos", "eot", "eom", *INFILL_ROLES) if r in roles)],
        template=settings.get("chat_template", str, ""),
        named={name: tokens[roles[role]] for role, name in _NAMES.items() if role in roles},
    )
