import re
import subprocess
from pathlib import Path

import pytest

import metalcore as mc
from zk.oracle import vector_file

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {"check.md": "clang.cindex", "integrations.md": "dask.array"}
READS = {"zk.md": ("rapidsnark", "kzg")}
RELEASE = "ec81bb4"
IN_FLOAT32 = {"arrays.md", "mlx.md", "nn.md", "normalization.md"}
"""Released pages that need the changelog's step for the default float."""


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def run_page(device, tmp_path, monkeypatch):
    def run(page, text):
        pytest.importorskip(NEEDS.get(page.name, "numpy"))
        for folder in READS.get(page.name, ()):
            for path in vector_file(folder).iterdir():
                (tmp_path / path.name).symlink_to(path)
        names = {"__name__": "__main__"}
        try:
            for block in BLOCK.finditer(text):
                padding = "\n" * text.count("\n", 0, block.start(1))
                exec(compile(padding + block[1], str(page), "exec"), names)
            for name, function in names.items():
                if name.startswith("test_"):
                    function(device)
        except FileNotFoundError as error:
            if "downloading it failed" not in str(error):
                raise
            pytest.skip(str(error))

    monkeypatch.chdir(tmp_path)
    mc.set_default_device(device)
    yield run
    mc.set_default_device(None)
    mc.set_default_float(mc.float64)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(
    "page", sorted(p for p in PAGES if BLOCK.search(p.read_text("utf-8"))), ids=name_of
)
def test_the_code_on_a_page_runs(run_page, page):
    run_page(page, page.read_text("utf-8"))


@pytest.mark.exhaustive
@pytest.mark.devices("cpu")
@pytest.mark.parametrize("page", sorted(PAGES), ids=name_of)
def test_the_code_on_a_released_page_runs(run_page, page):
    command = ["git", "-C", ROOT, "show", f"{RELEASE}:{name_of(page)}"]
    text = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
    if not BLOCK.search(text):
        pytest.skip("the release had no code on this page, or its history is not here")
    if page.name in IN_FLOAT32:
        mc.set_default_float(mc.float32)
    # The changelog also says that generated kernels have other names.
    run_page(page, re.sub(r'assert .*"map_\w+"\]', "", text))


@pytest.mark.parametrize("page", sorted(PAGES), ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
