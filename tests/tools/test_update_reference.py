import json
import re

import pytest

from t2t import registry_index
from t2t.bin import trainer
from tools import update_reference as tool

ADVICE = "Run python tools/update_reference.py"


@pytest.fixture(scope="module")
def own():
    return tool.render_own()


@pytest.fixture(scope="module")
def page():
    return tool.PAGE.read_text("utf-8")


def test_the_flags_hparams_and_names_are_up_to_date(own, page):
    assert page.rpartition(tool.MISSING_HEADING)[0] == own + "\n", ADVICE


def test_the_missing_names_are_up_to_date(shared, page):
    original = json.loads((shared / "reference/registry.json").read_text())
    assert page.endswith(tool.render_missing(original)), ADVICE


def test_the_readme_counts_the_missing_models(page):
    [count] = re.findall(r"\d+ of Tensor2Tensor's \d+ models", page)
    assert count in " ".join((tool.ROOT / "README.md").read_text("utf-8").split())


def test_every_flag_in_use_and_every_model_is_listed(own):
    for flag in trainer.COMMAND.flags:
        section = own.split("### t2t-trainer")[1].split("###")[0]
        assert (f"| `--{flag.name}` |" in section) != (flag.is_obsolete or flag.is_refused)
    assert [name for name in registry_index.MODELS if f"`{name}`" not in own] == []


def test_only_missing_names_are_listed():
    sets = {"basic_1": {"module": "layers.common"}, "exotic": {"module": "models.rare"}}
    original = {"models": {}, "problems": {}, "hparams": sets, "ranged_hparams": {}}
    text = tool.render_missing(original)
    assert "1 of Tensor2Tensor's 2 hparams sets.\n\n- **rare**: `exotic`\n" in text
    assert "basic_1" not in text
