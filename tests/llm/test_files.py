import os
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import metalcore as mc
from llm_models import TEXTS, change_json, put, reference_logits, write_gguf
from metalcore.llm import Model, ModelError
from metalcore.llm.files.gguf_file import read_gguf
from metalcore.llm.files.locate import open_checkpoint
from metalcore.llm.network import load_network

IDS = [5, 80, 300]


def load(path, context=8):
    return mc.llm.load(path, "cpu", context)


@pytest.fixture
def files(tiny):
    return tiny("llama")


@pytest.fixture
def folder(files, tmp_path):
    return shutil.copytree(files.folder, tmp_path / "copy")


def test_the_header_is_read_as_the_gguf_package_does(tiny):
    reader = gguf.GGUFReader(tiny("lfm2").gguf)
    metadata, tensors = read_gguf(tiny("lfm2").gguf)
    assert metadata == {
        k: f.contents() for k, f in reader.fields.items() if not k.startswith("GGUF.")
    }
    assert {name: (t.shape, t.read().tobytes()) for name, t in tensors.items()} == {
        t.name: (t.data.shape, t.data.tobytes()) for t in reader.tensors
    }


def test_a_truncated_file_is_named_as_such(files, folder, tmp_path):
    for whole, path in (
        (files.gguf, tmp_path / "cut.gguf"),
        (files.folder / "model.safetensors", folder / "model.safetensors"),
    ):
        data = whole.read_bytes()
        for size in (3, 10, 100, 3000, len(data) // 2, len(data) - 1):
            path.unlink(missing_ok=True)
            path.write_bytes(data[:size])
            with pytest.raises(ModelError, match=f"is truncated.*: expected .* got {size}"):
                load(path)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty file"),
        (b"<!DOCTYPE html>", "not a GGUF file.*got b'<!DO'"),
        (b"GGUF\1\0\0\0" + bytes(99), "got version 1"),
        (b"GGUF\0\0\0\3" + bytes(99), "big-endian"),
        (b"GGUF\3\0\0\0" + b"\xff" * 99, "damaged near byte 16"),
        (b"GGUF\3\0\0\0" + bytes(99), "general.architecture, got nothing"),
    ],
)
def test_what_is_not_a_model_is_refused(tmp_path, data, words):
    (tmp_path / "x.gguf").write_bytes(data)
    with pytest.raises(ModelError, match=words):
        load(tmp_path / "x.gguf")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (put({"general.architecture": "mamba"}), "one of gemma2, .* got 'mamba'"),
        (
            put({"llama.feed_forward_length": 64}),
            r"\(64, 160\) for tensor blk.0.ffn_gate.*\(96, 160\)",
        ),
        (put({"llama.block_count": 3}), "tensor blk.2.attn_norm.weight, got none"),
        (put({"llama.block_count": 1}), "with 1 layers, got blk.1.attn_k.weight too"),
        (put({"llama.block_count": 10**9}), "from 1 to 1024 for llama.block_count"),
        (put({"llama.attention.head_count": 0}), "llama.attention.head_count, got 0"),
        (put({"llama.attention.head_count_kv": 3}), "KV heads that divide 4 heads, got 3"),
        (put({"llama.embedding_length": "wide"}), "type int for llama.embedding_length"),
        (put({"llama.rope.scaling.type": "dynamic"}), "none, linear, yarn or longrope"),
        (put({"llama.expert_count": 8}), "mixture of experts"),
        (put({"tokenizer.ggml.pre": "unheard-of"}), "tokenizer.ggml.pre, got 'unheard-of'"),
        (put({"tokenizer.ggml.model": "bert"}), "gpt2 or llama"),
        (put({"tokenizer.ggml.merges": ["no such"]}), "tokenizer.ggml.merges"),
    ],
)
def test_metadata_that_does_not_fit_is_named(files, tmp_path, edit, words):
    with pytest.raises(ModelError, match=words):
        load(write_gguf(tmp_path / "x.gguf", *files[:2], edit=edit)).tokenize("a")


def test_an_unknown_quantisation_is_named(files, tmp_path):
    def edit(writer, tensors):
        del tensors["blk.0.attn_q.weight"]
        blocks = np.zeros((160, 66), np.uint8)
        writer.add_tensor("blk.0.attn_q.weight", blocks, raw_dtype=gguf.GGMLQuantizationType.TQ2_0)

    with pytest.raises(ModelError, match=r"MXFP4 for tensor blk\.0\.attn_q\.weight, got TQ2_0"):
        load(write_gguf(tmp_path / "x.gguf", *files[:2], edit=edit))


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_header_loads_or_is_refused(files, tmp_path_factory, data):
    damaged = bytearray(files.gguf.read_bytes())
    vocabulary, end = damaged.find(b"tokenizer.ggml.tokens"), damaged.find(b"output_norm.weight")
    places = st.integers(0, vocabulary + 50) | st.integers(end - 1500, end + 40)
    damaged[data.draw(places)] = data.draw(st.sampled_from([0, 1, 9, 127, 255]))
    path = tmp_path_factory.mktemp("damaged") / "x.gguf"
    path.write_bytes(damaged)
    try:
        assert load(path).tokenize("a")
    except ModelError as error:
        assert str(error).startswith("load: ")
    path.unlink()


def test_a_model_larger_than_memory_is_refused_before_anything_is_allocated(files):
    device = mc.device("cpu")
    before = device.memory()
    device.set_memory_limit(before.active + 100_000)
    try:
        with pytest.raises(mc.OutOfMemoryError, match=r"larger than memory.*MB of weights"):
            load(files.gguf)
    finally:
        device.set_memory_limit(before.limit)
    assert device.memory().peak == before.peak


def test_split_files_load_like_whole_ones(files, tmp_path):
    write_gguf(tmp_path / "m.gguf", *files[:2], split_max_tensors=7)
    files.reference.save_pretrained(tmp_path / "shards", max_shard_size=200_000)
    assert len(list(tmp_path.glob("*.gguf"))) == 3
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 2
    assert_array_equal(load(tmp_path).logits(IDS), load(files.gguf).logits(IDS))
    assert_array_equal(load(tmp_path / "shards").logits(IDS), load(files.folder).logits(IDS))
    with pytest.raises(ModelError, match=r"tokenizer\.json"):
        load(tmp_path / "shards").tokenize("a")
    for path, part in (
        (tmp_path, "*-00002-*.gguf"),
        (tmp_path / "shards/config.json", "*/*-00002-*"),
    ):
        next(tmp_path.glob(part)).unlink()
        with pytest.raises(FileNotFoundError, match=r"00002.*a part of the model"):
            load(path)


def overwrite(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    os.utime(path, ns=(0, 0))  # A coarse clock may not have moved since the file was made.


def replace(path):
    path.with_name("new").write_bytes(bytes(path.stat().st_size))
    path.with_name("new").replace(path)


CHANGES = pytest.mark.parametrize(
    "change", [overwrite, replace, Path.unlink, lambda path: os.truncate(path, 100)]
)


@CHANGES
@pytest.mark.devices("cpu", "cuda")
def test_a_loaded_model_outlives_its_files(device, files, folder, tmp_path, change):
    path = shutil.copy(files.gguf, tmp_path / "x.gguf")
    models = [mc.llm.load(source, device, 8) for source in (path, folder)]
    for file in (path, *folder.iterdir()):
        change(file)
    for model in models:
        assert_allclose(model.logits(IDS), reference_logits(files.reference, IDS), atol=0.02)
        assert model.tokenize(TEXTS[3]) == files.tokenizer.encode(TEXTS[3])


@CHANGES
def test_a_file_that_changes_during_the_load_is_refused(files, folder, tmp_path, change):
    for path in (shutil.copy(files.gguf, tmp_path / "x.gguf"), folder / "model.safetensors"):
        checkpoint = open_checkpoint(path, ["llama"])
        change(path)
        with pytest.raises(ModelError, match=f"{path.name}: .* got one that changed"):
            Model(checkpoint, mc.device("cpu"))


@pytest.mark.parametrize(
    "name", ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
)
def test_a_file_in_another_encoding_is_named(folder, name):
    (folder / name).write_text((folder / name).read_text("utf-8"), "utf-16")
    with pytest.raises(ModelError, match=f"{name}: expected UTF-8, got byte 0xff"):
        load(folder).tokenize("a")


def test_json_with_a_bom_and_crlf_loads(files, folder):
    for path in folder.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load(folder).tokenize(TEXTS[3]) == files.tokenizer.encode(TEXTS[3])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"model_type": "mamba"}, "architecture among gemma2.*got 'mamba'"),
        ({"hidden_act": "gelu"}, "silu for hidden_act"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"vocab_size": 7}, r"\(7, 160\) for tensor token_embd"),
        ({"tie_word_embeddings": False}, "lm_head.weight, got none"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, "rope_type, got 'dynamic'"),
    ],
)
def test_a_config_that_does_not_fit_is_named(folder, values, words):
    change_json(folder / "config.json", **values)
    with pytest.raises(ModelError, match=words):
        load(folder)


def test_bad_arguments_to_load_are_named(files, tmp_path):
    for missing in (tmp_path / "none", "models/none.gguf", "none", ""):
        with pytest.raises(FileNotFoundError, match="does not exist"):
            load(missing)
    with pytest.raises(ModelError, match="got no GGUF file"):
        load(tmp_path)
    with pytest.raises(ValueError, match="context of at least 1"):
        load(files.gguf, 0)
    with pytest.raises(ValueError, match="got 'q3'"):
        mc.llm.load(files.gguf, quantize="q3")


def test_an_option_that_cannot_apply_is_refused(files, tmp_path):
    for path in (files.gguf, files.folder):
        with pytest.raises(ModelError, match=r"context of at most 1024, .* got 1025"):
            load(path, 1025)
    with pytest.raises(ModelError, match="quantize='q4_0', got some that are already in Q8_0"):
        mc.llm.load(write_gguf(tmp_path / "x.gguf", *files[:2], "Q8_0"), "cpu", quantize="q4_0")
    checkpoint, device = open_checkpoint(files.gguf, ["llama"]), mc.device("cpu")
    with pytest.raises(ModelError, match="multiple of 32 elements for kv_cache='q8_0', got 40"):
        load_network(checkpoint, device, kv_cache="q8_0")
    with pytest.raises(ValueError, match="kv_cache='f16' or 'q8_0', got 'q4_0'"):
        load_network(checkpoint, device, kv_cache="q4_0")


def test_a_repository_of_gguf_files_gives_the_one_asked_for(files, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    names = ["README.md", "m-F16.gguf", "m-Q4_0.gguf", "m-Q8_0.gguf", "mmproj-Q4_K_M.gguf"]
    fetched = []

    def download(repository, name, revision):
        if name not in names:
            raise hub.errors.LocalEntryNotFoundError(f"no {name}")
        fetched.append(name)
        return files.gguf

    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.setattr(hub, "list_repo_files", lambda repository, revision: names)
    for suffix in ("", ":q8_0", "/m-F16.gguf"):
        load(f"owner/m-GGUF{suffix}")
    assert fetched == ["m-Q4_0.gguf", "m-Q8_0.gguf", "m-F16.gguf"]
    with pytest.raises(ModelError, match=r"a Q2_K file, got m-F16\.gguf"):
        load("owner/m-GGUF:Q2_K")
    with pytest.raises(FileNotFoundError, match=r"downloading it failed: no other\.gguf"):
        load("owner/m-GGUF/other.gguf")


def test_the_kernels_need_no_extra_and_load_says_what_is_missing(run_python):
    script = """
        import sys
        sys.modules.update(gguf=None, tokenizers=None, jinja2=None)
        assert mc.llm.ops.matvec
        mc.llm.load
    """
    assert "Install metalcore with its `llm` extra" in run_python(script, check=False).stderr
