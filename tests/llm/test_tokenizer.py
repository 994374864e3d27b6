"""Tokenizers rebuilt from GGUF metadata, against the originals."""

import io
import json
from pathlib import Path

import gguf
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corpus import download
from llm_models import TEXTS, add_vocabulary, real_folder
from metalcore.llm.files.checkpoint import FileSettings
from metalcore.llm.files.gguf_file import read_gguf
from metalcore.llm.files.gguf_tokenizer import tokenizer_of
from metalcore.llm.text.chat import Chat
from metalcore.llm.text.stream import TextStream

transformers = pytest.importorskip("transformers")


def rebuilt(write):
    writer = gguf.GGUFWriter(None, "llama")
    write(writer)
    metadata = {key: entry.value for key, entry in writer.kv_data[0].items()}
    return tokenizer_of(FileSettings(Path("test.gguf"), metadata, "tokenizer."))


@pytest.fixture(scope="module")
def smollm():
    original = transformers.PreTrainedTokenizerFast.from_pretrained(real_folder())
    return original, rebuilt(lambda writer: add_vocabulary(writer, original, "smollm"))


@settings(max_examples=200)
@given(st.sampled_from(TEXTS) | st.text() | st.text(" \n\t'sa1.é"))
@example("\n".join(TEXTS))
def test_ids_equal_those_of_a_real_models_tokenizer(smollm, text):
    original, ours = smollm
    ids = original.encode(text)
    assert ours.encode(text) == ids
    assert ours.decode(ids) == original.decode(ids)


def test_a_chat_prompt_equals_that_of_transformers(smollm):
    original, ours = smollm
    messages = [
        {"role": role, "content": text}
        for role, text in zip(["user", "assistant"] * 2, TEXTS[1:4], strict=False)
    ]
    expected = original.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert Chat(ours).prompt(messages, None, None, {}).ids == expected


def test_qwen2s_words_are_cut_as_transformers_does(smollm):
    vocabulary = smollm[0].backend_tokenizer.model.__getstate__()
    described = json.loads(vocabulary)
    merges = [tuple(pair) for pair in described["merges"]]
    original = transformers.Qwen2Tokenizer(vocab=described["vocab"], merges=merges)
    ours = rebuilt(lambda writer: add_vocabulary(writer, smollm[0], "qwen2"))
    for text in [*TEXTS[:-1], "e\u0301 I'LL"]:
        assert ours.encode(text) == original.encode(text)


def test_llama3s_words_are_cut_as_transformers_does(smollm):
    from tokenizers import Regex, Tokenizer, pre_tokenizers
    from transformers.convert_slow_tokenizer import TikTokenConverter

    original = Tokenizer.from_str(smollm[0].backend_tokenizer.to_str())
    original.model.ignore_merges = True
    original.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(TikTokenConverter().pattern), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    ours = rebuilt(lambda writer: add_vocabulary(writer, smollm[0], "llama-bpe"))
    assert [ours.encode(text) for text in TEXTS] == [original.encode(text).ids for text in TEXTS]


def published(name, **changes):
    """A real model's vocabulary, from llama.cpp's tests."""
    try:
        path = download.fetch_converter() / "models" / f"ggml-vocab-{name}.gguf"
    except download.Unavailable as error:
        pytest.skip(str(error))
    metadata = read_gguf(path)[0] | {f"tokenizer.ggml.{k}": v for k, v in changes.items()}
    settings = FileSettings(path, metadata, "tokenizer.")
    return tokenizer_of(settings, metadata["general.architecture"]), path


@pytest.mark.parametrize(
    "name",
    [
        name if name == "phi-3" else pytest.param(name, marks=pytest.mark.exhaustive)
        for name in download.VOCABULARIES
    ],
)
def test_a_published_vocabulary_gives_the_ids_that_llama_cpp_expects(name):
    ours, path = published(name)
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    expected = Path(f"{path}.out").read_text().splitlines()
    assert len(expected) > 40
    for text, ids in zip(texts, expected, strict=False):
        assert ours.encode(text) == [*map(int, ids.split())], text


def test_a_sentencepiece_vocabulary_matches_sentencepiece():
    sentencepiece = pytest.importorskip("sentencepiece")
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(Path(__file__).read_text().splitlines()),
        model_writer=trained,
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
    )
    original = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())

    def kind(id):
        tests = {
            "UNKNOWN": original.is_unknown,
            "CONTROL": original.is_control,
            "BYTE": original.is_byte,
        }
        return gguf.TokenType[next((name for name, test in tests.items() if test(id)), "NORMAL")]

    def write(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list([original.id_to_piece(id) for id in range(600)])
        writer.add_token_scores([original.get_score(id) for id in range(600)])
        writer.add_token_types([kind(id) for id in range(600)])
        writer.add_bos_token_id(original.bos_id())

    ours = rebuilt(write)
    for text in TEXTS:
        ids = original.encode(text, add_bos=True)
        assert ours.prefix + ours.encode(text) == ids
        stream = TextStream(ours, ours.encode("before 🙂🙂"))
        assert "".join(map(stream.push, ids[1:])) + stream.rest() == (f" {text}" if text else "")
