import pytest

import metalcore as mc
from metalcore.llm.files.hub import address_of

HUB = "https://huggingface.co/own/m.1"


@pytest.mark.parametrize(
    ("source", "rest"),
    [
        ("own/m.1", (None, "", None, None)),
        ("own/m.1:Q6_K@v2", ("v2", "", None, "Q6_K")),
        ("hf://own/m.1@refs/pr/3/a/b.gguf", ("refs/pr/3", "a/", "a/b.gguf", None)),
        ("hf.co/own/m.1:Q6_K", (None, "", None, "Q6_K")),
        (f"{HUB}/#usage", (None, "", None, None)),
        (f"{HUB}/tree/refs%2Fpr%2F3/Q8_0", ("refs/pr/3", "Q8_0/", None, None)),
        (f"{HUB}/resolve/abc/a%20b.gguf?download=true", ("abc", "", "a b.gguf", None)),
        (f"{HUB}/blob/main/model.safetensors", ("main", "", None, None)),
        (f"{HUB}?show_file_info=a.gguf", (None, "", "a.gguf", None)),
    ],
)
def test_names_and_urls_are_read(source, rest):
    assert address_of(source) == ("own/m.1", *rest)


@pytest.mark.parametrize(
    "source", ["models/a.gguf", "a", "https://models.example/own/m", "hf.co/datasets/own/m"]
)
def test_other_things_are_no_repository(source):
    assert address_of(source) is None


def test_a_revision_reaches_every_call_of_the_hub(tiny, monkeypatch):
    hub, revisions = pytest.importorskip("huggingface_hub"), []
    files = tiny("qwen2")

    def mock(name, result):
        def call(*_, revision, **__):
            revisions.append(revision)
            return result

        monkeypatch.setattr(hub, name, call)

    mock("hf_hub_download", files.folder / "config.json")
    mock("snapshot_download", files.folder)
    mc.llm.load(f"{HUB}/tree/v1", "cpu")
    mock("hf_hub_download", files.gguf)
    mock("list_repo_files", ["m-Q8_0.gguf"])
    mc.llm.load("own/m:Q8_0@v2", "cpu")
    assert revisions == ["v1", "v1", "v2", "v2"]
