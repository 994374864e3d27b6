import re
from pathlib import Path

import pytest

import metalcore as mc
from zk.oracle import vector_file

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {"check.md": "clang.cindex"}
READS = {"zk.md": ("rapidsnark", "kzg")}


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(
    "page", sorted(p for p in PAGES if BLOCK.search(p.read_text("utf-8"))), ids=name_of
)
def test_the_code_on_a_page_runs(device, page, tmp_path, monkeypatch):
    pytest.importorskip(NEEDS.get(page.name, "numpy"))
    for folder in READS.get(page.name, ()):
        for path in vector_file(folder).iterdir():
            (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    names = {"__name__": "__main__"}
    mc.set_default_device(device)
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
    finally:
        mc.set_default_device(None)


@pytest.mark.parametrize("page", sorted(PAGES), ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
