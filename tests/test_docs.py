"""The manual's links lead somewhere, and it uses only the names that docs/api.md lists."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ROWS = re.findall(r"^\| `(t2t[\w.]*)` \| (.*?) \|", (ROOT / "docs/api.md").read_text(), re.M)


@pytest.fixture(scope="module")
def public():
    names = set()
    for path, cell in ROWS:
        module = importlib.import_module(path)
        listed = module.__all__ if cell == "`*`" else re.findall(r"`(\w+)`", cell)
        assert [name for name in listed if not hasattr(module, name)] == [], path
        names |= {path, path.rpartition(".")[0], *(f"{path}.{name}" for name in listed)}
    return names


def test_pages_and_examples_use_only_public_names(public):
    used = set()
    for path in [*PAGES, *(ROOT / "examples").rglob("*.py")]:
        text = path.read_text()
        used.update(re.findall(r"(?<![\w./])t2t(?:\.\w+)+", text))
        for module, names in re.findall(r"^from (t2t[\w.]*) import ([\w, ]+)", text, re.M):
            used.update(f"{module}.{name.strip()}" for name in names.split(","))
    assert "t2t.load" in used
    assert used - public - {"t2t.compat"} == set()  # That one is run with `python -m`.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_the_readme_leads_to_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}
