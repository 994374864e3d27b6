"""The tokenizer of a Hugging Face folder, with the special tokens that `transformers` finds."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizers

from metalcore.llm.errors import ModelError
from metalcore.llm.files.checkpoint import FileSettings
from metalcore.llm.files.json_file import settings_of, text_of
from metalcore.llm.text.tokenizer import Tokenizer
from metalcore.llm.text.turn_ends import turn_ends

FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "generation_config.json",
    "chat_template.jinja",
)

# The tokens that a tokenizer's class names, where its files do not.
_CLASSES = {
    "GPT2Tokenizer": dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>"),
    "GemmaTokenizer": {
        f"{name}_token": f"<{name}>" for name in ("bos", "eos", "unk", "pad", "mask")
    },
    "LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    "Qwen2Tokenizer": dict.fromkeys(["eos_token", "pad_token", "unk_token"], "<|endoftext|>"),
}
_USUAL = {"qwen": "Qwen2Tokenizer", "gpt2": "GPT2Tokenizer", "gemma": "GemmaTokenizer"}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def _content(token: object) -> str | None:
    """A token is a string, or an object that has one."""
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) else None


def _named_tokens(values: Mapping[str, Any]) -> dict[str, str]:
    extra = values.get("extra_special_tokens")
    tokens = {name: token for name, token in values.items() if name.endswith("_token")}
    tokens |= extra if isinstance(extra, dict) else {}
    return {name: text for name, token in tokens.items() if (text := _content(token)) is not None}


def _add_tokens(pipeline: Any, settings: FileSettings, named: Mapping[str, str]) -> None:
    """Those that tokenizer_config.json has, and tokenizer.json may lack."""
    listed = settings.get("added_tokens_decoder", dict, {})
    if not all(id.isdecimal() and isinstance(t, dict) and _content(t) for id, t in listed.items()):
        raise settings.error("added_tokens_decoder", "a token for each id")
    pipeline.add_tokens(
        [
            tokenizers.AddedToken(t["content"], **{k: bool(t[k]) for k in _FLAGS if k in t})
            for t in (listed[id] for id in sorted(listed, key=int))
        ]
    )
    added = {token.content for token in pipeline.get_added_tokens_decoder().values()}
    extra = settings.values.get("extra_special_tokens") or settings.get(
        "additional_special_tokens", list, []
    )
    special = [*named.values(), *(map(_content, extra) if isinstance(extra, list) else ())]
    pipeline.add_special_tokens([token for token in special if token and token not in added])


def _surrounding(pipeline: Any) -> tuple[list[int], list[int]]:
    """The ids that go before and after every text."""
    encoding = pipeline.encode("a")
    text = [i for i, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    return (encoding.ids[: text[0]], encoding.ids[text[-1] + 1 :]) if text else (encoding.ids, [])


def _ids(settings: FileSettings, key: str) -> list[int]:
    value = settings.values.get(key)
    ids = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(id, int) for id in ids):
        raise settings.error(key, "a token id or a list of them")
    return ids


class TokenizerFiles:
    """Reads the files now, since they may change, and builds the tokenizer when it is called."""

    def __init__(self, folder: Path, config: FileSettings) -> None:
        self._folder = folder
        self._config = config
        self._data = {n: (folder / n).read_bytes() for n in FILES if (folder / n).is_file()}

    def _json(self, name: str) -> FileSettings:
        return settings_of(self._folder / name, self._data.get(name, b"{}"))

    def _pipeline(self) -> Any:
        path = self._folder / "tokenizer.json"
        if path.name not in self._data:
            raise ModelError(f"load: {path}: expected a tokenizer, got no such file")
        text = text_of(path, self._data[path.name])
        try:
            pipeline = tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # The package raises nothing narrower.
            raise ModelError(f"load: {path}: expected a tokenizer, got an error: {error}") from None
        pipeline.no_padding()
        pipeline.no_truncation()
        return pipeline

    def _settings(self) -> FileSettings:
        own = self._json("tokenizer_config.json")
        model = self._config.get("model_type", str)
        usual = next((kind for start, kind in _USUAL.items() if model.startswith(start)), "")
        kind = own.get("tokenizer_class", str, usual).removesuffix("Fast")
        is_current = "added_tokens_decoder" in own.values
        older = {} if is_current else self._json("special_tokens_map.json").values
        return FileSettings(own.path, {**_CLASSES.get(kind, {}), **own.values, **older})

    def _template(self, settings: FileSettings) -> str:
        if (name := "chat_template.jinja") in self._data:
            return text_of(self._folder / name, self._data[name])
        template = settings.values.get("chat_template")
        if isinstance(template, list):
            named = (t for t in template if isinstance(t, dict) and t.get("name") == "default")
            template = next(named, {}).get("template")
        return template if isinstance(template, str) else ""

    def __call__(self) -> Tokenizer:
        pipeline, settings, config = self._pipeline(), self._settings(), self._config
        settings.only({"split_special_tokens": (False,)})
        named = _named_tokens(settings.values)
        _add_tokens(pipeline, settings, named)
        prefix, suffix = _surrounding(pipeline)
        bos, eos = (
            [pipeline.token_to_id(named[k])] if named.get(k) else []
            for k in ("bos_token", "eos_token")
        )
        ends = _ids(config, "eos_token_id") + _ids(
            self._json("generation_config.json"), "eos_token_id"
        )
        return Tokenizer(
            pipeline,
            start=next(iter([*bos, *_ids(config, "bos_token_id"), *eos, *ends]), 0),
            prefix=prefix,
            suffix=suffix,
            chat_prefix=[],
            stops=[*eos, *ends, *turn_ends(pipeline.token_to_id)],
            template=self._template(settings),
            named=named,
        )
