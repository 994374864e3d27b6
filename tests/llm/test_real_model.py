"""SmolLM2-135M and GPT-2. The comparisons with llama.cpp need its programs on PATH."""

import re
import shutil
import subprocess
from pydoc_data.topics import topics

import numpy as np
import pytest

import metalcore as mc
from llm_models import (
    REAL,
    TEXTS,
    convert,
    log_softmax,
    mean_divergence,
    real_folder,
    reference_logits,
    write_gguf,
)
from metalcore.cli import main

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.devices("cpu", "cuda")

PROSE = " ".join(topics["execmodel"].split()[:600])


@pytest.fixture(scope="module")
def original():
    folder = real_folder()
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model.eval(), transformers.PreTrainedTokenizerFast.from_pretrained(folder)


@pytest.fixture(scope="module")
def f16_file(original, tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "f16.gguf"
    yield write_gguf(path, *original, "F16", pre="smollm")
    path.unlink()


def test_f16_logits_match_transformers(device, original, f16_file, exhaustive):
    model = mc.llm.load(f16_file, device, 512)
    ids = model.tokenize(" ".join([*TEXTS[1:7], PROSE]))[: 400 if exhaustive else 32]
    divergence = mean_divergence(reference_logits(original[0], ids), model.logits(ids))
    print(f"mean KL divergence over {len(ids)} tokens: {divergence:.1e}")
    assert divergence < 1e-3


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["openai-community/gpt2", REAL])
def test_a_folder_and_its_converted_file_match_transformers(device, tmp_path, name):
    folder = real_folder(name)
    original = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    text = " ".join([*TEXTS[1:4], PROSE])
    ids = tokenizer.encode(text)[:300]
    expected = reference_logits(original, ids)
    # The converter fails on the masks that GPT-2's own file has.
    for each in (original, tokenizer):
        each.save_pretrained(tmp_path / "saved")
    convert([(tmp_path / "saved", tmp_path / "x.gguf")], "MOSTLY_F16", own_tokenizer=True)
    for path in (folder, tmp_path / "x.gguf"):
        model = mc.llm.load(path, device, 512)
        assert model.tokenize(text)[:300] == ids
        divergence = mean_divergence(expected, model.logits(ids))
        print(f"{name}: mean KL divergence {divergence:.1e}")
        assert divergence < 1e-4
    shutil.rmtree(tmp_path)


def test_the_command_answers_from_a_repository(device, capsys):
    real_folder()
    options = ["--device", device.id, "--quantize", "q8_0", "--temperature", "0", "--chat"]
    assert main(["generate", REAL, "What is the capital of France?", "-n", "12", *options]) == 0
    assert "Paris" in capsys.readouterr().out


def llama_cpp(program, *arguments):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not on PATH")
    result = subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return result.stdout + result.stderr


@pytest.mark.exhaustive
@pytest.mark.parametrize("format", ["Q4_0", "Q8_0", "Q4_K_M", "Q5_K_M"])
def test_perplexity_is_within_one_percent_of_llama_cpps(device, f16_file, tmp_path, format):
    path, text = tmp_path / "quantised.gguf", tmp_path / "text.txt"
    text.write_text(PROSE, "utf-8")
    llama_cpp("llama-quantize", f16_file, path, format, 1)
    report = llama_cpp(
        "llama-perplexity", "-m", path, "-f", text, "-c", 256, "--chunks", 2, "-t", 1
    )
    theirs = float(re.search(r"PPL = ([\d.]+)", report)[1])

    # It scores the second half of each chunk.
    model = mc.llm.load(path, device, 256)
    scores = [
        log_softmax(model.logits(ids)[128:-1])[range(127), ids[129:]]
        for ids in np.reshape(model.tokenize(PROSE)[:512], (2, 256))
    ]
    ours = np.exp(-np.mean(scores))
    print(f"{format}: perplexity {ours:.3f}, and llama.cpp's {theirs:.3f}")
    path.unlink()
    assert ours == pytest.approx(theirs, rel=0.01)
