import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tokenizers import Tokenizer

import llm_models
import metalcore as mc
from exporting import native
from metalcore.cli import main
from metalcore.transforms.exporting.targets import kind_of

IDS = [5, 81, 200, 17, 3, 250]


@pytest.mark.devices("cpu")
def test_the_command_writes_a_program_and_its_tokenizer(device, tiny, tmp_path, capsys):
    made, out = tiny("qwen2"), tmp_path / "modèle.mcx"
    assert main(["export", str(made.gguf), "-o", str(out), "--context", "4", "--target=cpu"]) == 0
    _, tokenizer, config = capsys.readouterr().out.splitlines()
    text = "Héllo 🙂"
    assert Tokenizer.from_file(tokenizer).encode(text).ids == made.tokenizer.encode(text)
    with open(config) as file:
        assert made.tokenizer.eos_token_id in json.load(file)["stop_ids"]

    program = mc.load_program(out, device)
    expected = llm_models.reference_logits(made.reference, IDS)
    for position in range(4):
        result = program([IDS[position]], position)
        assert_allclose(result["logits"].read(), expected[position], atol=1e-2 * expected.std())
        assert result["likeliest"] == expected[position].argmax()
    for ids, position in (([1], 4), ([1], -1), ([llm_models.VOCABULARY], 0), ([-1], 0)):
        with pytest.raises(IndexError):
            program(ids, position)["logits"].read()
        program.reset()
    assert program(IDS[:1], 0)["likeliest"] == expected[0].argmax()


def test_the_command_will_not_write_over_a_model(tiny, capsys):
    path = str(tiny("qwen2").gguf)
    assert main(["export", path, "-o", path]) == 1
    assert "such as model.mcx" in capsys.readouterr().err


def test_the_command_refuses_a_missing_folder_and_a_local_revision(tiny, tmp_path, capsys):
    path = str(tiny("qwen2").gguf)
    assert main(["export", path, "-o", str(tmp_path / "missing/model.mcx")]) == 1
    assert "a folder that exists" in capsys.readouterr().err
    assert main(["export", path, "-o", str(tmp_path / "model.mcx"), "--revision=main"]) == 1
    assert "a repository with a revision" in capsys.readouterr().err


@pytest.fixture(scope="module")
def generate(tmp_path_factory):
    source = native.HERE.parents[1] / "examples/embed/generate.cpp"
    return native.built(source, tmp_path_factory.mktemp("generate"))


@pytest.mark.exhaustive
@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize(
    "name", ["llama", "lfm2", "gemma3", "gpt2", "gpt-oss", "qwen3-moe", "real"]
)
def test_cpp_generates_what_transformers_does(device, tiny, generate, tmp_path, name):
    if name == "real":
        folder, ids = llm_models.real_folder(), [504, 3575, 282, 4649, 314]
        kind = pytest.importorskip("transformers").AutoModelForCausalLM
        reference = kind.from_pretrained(folder, dtype="float32")
    else:
        (reference, _, folder, _), ids = tiny(name), IDS
    target = kind_of(device)
    mc.llm.export(folder, tmp_path / "model.mcx", target=target, context=64)
    prompt = " ".join(map(str, ids))
    found = native.output_of(device, generate, tmp_path / "model.mcx", 8, stdin=prompt)
    new = [int(word) for word in found.split()]
    logits = llm_models.reference_logits(reference, ids + new)[len(ids) - 1 : -1]
    assert_allclose(logits[np.arange(8), new], logits.max(1), atol=1e-2 * logits.std())
