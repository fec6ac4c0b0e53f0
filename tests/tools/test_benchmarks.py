"""The benchmarks say where to get their inputs."""

import sys
from pathlib import Path

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks import sources


@pytest.mark.parametrize(
    ("row", "folder", "advice"),
    [("quality", "data/multi30k", "github.com/multi30k"), ("step", "reference", "benchmarks.md")],
)
def test_a_row_names_a_missing_folder_and_its_source(
    row, folder, advice, tmp_path, monkeypatch, capsys
):
    flags = [f"--shared={tmp_path}", f"--results={tmp_path / 'results.jsonl'}"]
    monkeypatch.setattr(sys, "argv", ["benchmarks", row, *flags])
    assert benchmarks.main() == 1
    message = capsys.readouterr().err
    assert str(tmp_path / folder) in message and advice in message


def test_the_manual_gives_the_same_sources():
    page = (Path(__file__).parents[2] / "docs/benchmarks.md").read_text()
    for name, (contents, source) in sources.DATA.items():
        assert f"| `data/{name}` | {contents} | {source} |" in page
