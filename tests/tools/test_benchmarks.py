"""The benchmarks say where to get their inputs, and what they cannot run without."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import __main__ as benchmarks
from benchmarks import gpu_rows, sources
from benchmarks.bench import Bench, SideError
from t2t.models.weights import named_weights
from tests.gpu import small_transformer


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


def test_the_gpu_rows_refuse_to_run_without_one(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setattr(sys, "argv", ["benchmarks", "gpu", f"--results={tmp_path / 'results'}"])
    with pytest.raises(SystemExit, match="2"):
        benchmarks.main()
    assert "need an NVIDIA GPU" in capsys.readouterr().err


def test_multi30k_on_a_gpu_names_a_missing_file_instead_of_downloading_it(tmp_path):
    bench = Bench(tmp_path, tmp_path, False, 1.0, multi30k=tmp_path)
    with pytest.raises(SideError, match=r"neither train\.en\.gz nor train\.en"):
        next(gpu_rows.multi30k(bench))


def test_the_flops_of_short_sentences_are_six_per_weight_of_the_products():
    model = small_transformer.build()
    weights = named_weights(model)
    kernels = sum(math.prod(one.shape) for name, one in weights.items() if "kernel" in name)
    sizes = {"width": 128, "filter_width": 256, "layers": 1, "heads": 2}
    one = np.ones(1, int)
    attention = 3 * 2 * 128  # Each of three has one logit and one weighted value.
    expected = 6 * (kernels + small_transformer.SIZE * 128 + attention)
    assert gpu_rows.flops_per_target(one, one, small_transformer.SIZE, **sizes) == expected
