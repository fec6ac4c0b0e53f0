"""The manual's links lead somewhere, and it uses only names and flags that exist."""

import importlib
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL]
API_ROWS = re.findall(r"^\| `(t2t[\w.]*)` \| (.*?) \|", (ROOT / "docs/api.md").read_text(), re.M)
CODE_BLOCK = re.compile(r"^```.*?^```", re.M | re.S)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def leads_somewhere(path, anchor):
    if not (path.exists() and anchor):
        return path.exists()
    headings = re.findall(r"^#+ (.*)", prose(path).lower(), re.M)
    return anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


@pytest.fixture(scope="module")
def public():
    names = set()
    for path, cell in API_ROWS:
        module = importlib.import_module(path)
        listed = module.__all__ if cell == "`*`" else re.findall(r"`(\w+)`", cell)
        assert [name for name in listed if not hasattr(module, name)] == [], path
        names |= {path, path.rpartition(".")[0], *(f"{path}.{name}" for name in listed)}
    return names


def test_pages_and_examples_use_only_public_names(public):
    used = set()
    for_users = [page for page in PAGES if page.name != "contributing.md"]
    for path in [*for_users, *(ROOT / "examples").rglob("*.py")]:
        text = path.read_text()
        used.update(re.findall(r"(?<![\w./])t2t(?:\.\w+)+", text))
        for module, names in re.findall(r"^from (t2t[\w.]*) import ([\w, ]+)", text, re.M):
            used.update(f"{module}.{name.strip()}" for name in names.split(","))
    assert "t2t.load" in used
    assert used - public - {"t2t.compat"} == set()  # That one is run with `python -m`.


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose(page)))
    broken = [
        f"{name}#{anchor}"
        for name, anchor in links
        if not leads_somewhere(page.parent / name if name else page, anchor)
    ]
    assert broken == []


def test_the_pages_that_the_code_cites_exist():
    folders = ("t2t", "tensor2tensor", "benchmarks", "examples", "tools")
    cited = {
        (name, anchor, str(path.relative_to(ROOT)))
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        for name, anchor in re.findall(r"\b(docs/[\w/-]+\.md)#?([\w-]*)", path.read_text())
    }
    assert len(cited) > 10
    assert [one for one in sorted(cited) if not leads_somewhere(ROOT / one[0], one[1])] == []


def test_the_readme_leads_to_every_page():
    listed = set(re.findall(r"\((docs/[\w/-]+\.md)", README.read_text()))
    assert listed == {page.relative_to(ROOT).as_posix() for page in MANUAL}


def test_the_commands_in_examples_have_those_flags():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    checked, unknown = 0, []
    for page in PAGES:
        code = "\n".join(CODE_BLOCK.findall(page.read_text())).replace("\\\n", " ")
        for name, rest in re.findall(r"\b(t2t-[a-z-]+) +(--[^\n|#&]*)", code):
            command = importlib.import_module(scripts[name].partition(":")[0]).COMMAND
            known = {flag.name for flag in command.flags if not flag.is_refused}
            known |= {f"no{one}" for one in known} | {"flagfile", "help", "helpfull", "version"}
            given = re.findall(r"(?<!\S)--(?!hp_)(\w+)", re.sub(r"'.*?'|\".*?\"", "", rest))
            unknown += [f"{page.name}: {name} --{one}" for one in given if one not in known]
            checked += len(given)
    assert checked > 100
    assert unknown == []
