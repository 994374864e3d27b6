"""Each architecture against `transformers`: from a folder, and through llama.cpp's converter."""

import copy
import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import metalcore as mc
from llm_models import CONVERTED, TINY, VOCABULARY, change_json, convert, reference_logits
from metalcore.llm import ModelError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

pytestmark = pytest.mark.rarely("sanitizer", "metal")

IDS = np.random.default_rng(0).integers(VOCABULARY, size=40).tolist()
NAMES = [*TINY, *CONVERTED]
# The converter leaves out Mistral's window.
CONVERTIBLE = [name for name in NAMES if name != "mistral-window"]


def check(path, device, reference, tokens=24):
    got = mc.llm.load(path, device, tokens).logits(IDS[:tokens])
    assert_allclose(got, reference_logits(reference, IDS[:tokens]), atol=0.02)


@pytest.fixture(scope="module")
def mxfp4(tiny, tmp_path_factory):
    """gpt-oss with its experts as they are published, and the same as transformers decodes it."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    files, generator = tiny("gpt-oss"), torch.Generator().manual_seed(0)
    folder = shutil.copytree(files.folder, tmp_path_factory.mktemp("mxfp4") / "model")
    reference, tensors = copy.deepcopy(files.reference), {}
    for name, values in reference.state_dict().items():
        if not name.endswith("_proj"):
            tensors[name] = values
            continue
        shape = len(values), values.shape[2], values.shape[1] // 32
        blocks = torch.randint(256, (*shape, 16), generator=generator).byte()
        scales = torch.randint(120, 123, shape, generator=generator).byte()
        tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        values.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
    safetensors.save_file(tensors, folder / "model.safetensors")
    change_json(folder / "config.json", quantization_config={"quant_method": "mxfp4"})
    return folder, reference


@pytest.fixture(scope="module")
def converted(tiny, mxfp4, tmp_path_factory):
    out = tmp_path_factory.mktemp("converted")
    folders = {name: tiny(name).folder for name in CONVERTIBLE} | {"mxfp4": mxfp4[0]}
    convert((folder, out / f"{name}.gguf") for name, folder in folders.items())
    return out


@pytest.mark.parametrize("name", NAMES)
def test_a_folder_gives_the_logits_of_transformers(device, tiny, name):
    check(tiny(name).folder, device, tiny(name).reference)


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_a_converted_file_gives_the_logits_of_transformers(device, tiny, converted, name):
    check(converted / f"{name}.gguf", device, tiny(name).reference)


def test_long_rope_takes_its_other_factors_in_a_longer_context(device, tiny, converted):
    for path in (tiny("phi4").folder, converted / "phi4.gguf"):
        check(path, device, tiny("phi4").reference, 40)


def test_experts_in_mxfp4_give_the_logits_of_transformers(device, mxfp4, converted):
    for path in (mxfp4[0], converted / "mxfp4.gguf"):
        check(path, device, mxfp4[1])


@pytest.mark.devices("cpu")
def test_experts_may_be_saved_in_one_tensor(device, tiny, tmp_path):
    reference = tiny("qwen3-moe").reference
    reference.save_pretrained(tmp_path, save_original_format=False)
    assert "model.layers.0.mlp.experts.gate_up_proj" in mc.load(tmp_path / "model.safetensors")
    check(tmp_path, device, reference)


@pytest.mark.devices("cpu")
def test_a_missing_expert_is_named(device, tiny, tmp_path):
    path = shutil.copytree(tiny("qwen3-moe").folder, tmp_path / "copy") / "model.safetensors"
    tensors = safetensors.load_file(path)
    del tensors["model.layers.1.mlp.experts.2.up_proj.weight"]
    safetensors.save_file(tensors, path)
    with pytest.raises(ModelError, match=r"experts 0 to 5 .*layers\.1.*up_proj\.weight, got 5"):
        mc.llm.load(path.parent, device)


@pytest.mark.devices("cpu")
def test_the_text_model_of_a_gemma_that_sees_is_run(device, tiny, tmp_path):
    text = tiny("gemma3")
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 16, "patch_size": 1}
    described = json.loads((text.folder / "config.json").read_text())
    config = transformers.Gemma3Config(text_config=described, vision_config=vision)
    whole = transformers.Gemma3ForConditionalGeneration(config)
    whole.model.language_model.load_state_dict(text.reference.model.state_dict())
    whole.save_pretrained(tmp_path)
    check(tmp_path, device, text.reference)
