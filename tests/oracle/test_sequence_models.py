"""The LSTMs and the universal and evolved Transformers give the original's probabilities."""

import json

import numpy as np
import pytest

from t2t import registry, settings
from t2t.bin import eval as evaluator
from t2t.checkpoints import restore
from t2t.data_generators.task import Task
from t2t.hparams import rules
from t2t.models import family
from tests.models.running import run
from tests.models.tiny import assert_close
from tests.oracle import recorded

# Even alone, the original's decoder saw later targets in these, which t2t's never does.
SAW_THE_FUTURE = {"universal_global"}


def restored_model(case, expected):
    hparams = registry.hparams(expected["hparams_set"]).replace(gates_inputs="i")
    settings.add_basic_keys(hparams.parse(expected["hparams"]))
    rules.check_hparams(hparams, family.of(expected["model"]))
    model = registry.model(expected["model"])(hparams, Task(**expected["task"]))
    restore.restore(model, recorded.checkpoint_of(case))
    return model


def assert_log_probs(model, batch, expected):
    def log_probs(batch):
        return -model.modalities["targets"].negative_log_likelihood(
            model(batch).logits, batch["targets"]
        )

    for found, row in zip(run(model, log_probs, batch), expected, strict=True):
        assert_close(found[: len(row)], row)


@pytest.mark.parametrize("name", recorded.names("sequences"))
def test_log_probabilities(name):
    case = f"sequences/{name}"
    expected = recorded.expected(case)
    model = restored_model(case, expected)
    batch = {key: np.array(rows, "int32") for key, rows in expected["batch"].items()}
    if not model.task.is_classification:  # An evaluation on JAX widens these batches.
        batch = {key: np.pad(rows, [(0, 0), (0, 2)]) for key, rows in batch.items()}
    if name not in SAW_THE_FUTURE:
        assert_log_probs(model, batch, expected["alone"])
    pairs = zip(expected["alone"], expected["together"], strict=True)
    if not all(np.allclose(*pair, atol=2e-5) for pair in pairs):
        model.repeats_original_scores = True
        assert_log_probs(model, batch, expected["together"])


def test_the_ponder_cost_leaves_out_the_padding():
    case = "sequences/universal_mixed"
    expected = recorded.expected(case)
    model = restored_model(case, expected)
    found = run(model, lambda batch: model(batch).losses, recorded.features(expected["batch"]))
    assert_close(found["act_loss"], np.dot(expected["act_loss"], list(map(len, expected["alone"]))))


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["lstm", "lstm_bahdanau", "lstm_bidirectional", "universal", "universal_act", "evolved"]
)
@pytest.mark.usefixtures("forget_usr_dirs")
def test_eval_gives_the_originals_metrics(name, shared, capsys):
    reference = shared / "reference"
    flags = json.loads((reference / "more_runs" / name / "expected.json").read_text())
    metrics = flags.pop("metrics")
    flags |= {
        "data_dir": reference / "data" / flags.pop("data"),
        "output_dir": reference / "more_runs" / name,
        "t2t_usr_dir": reference / "usr_dir",
        "eval_decode_examples": 1,
    }
    assert evaluator.COMMAND.main([f"--{key}={value}" for key, value in flags.items()]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert {key: scores[key] for key in metrics} == pytest.approx(metrics, abs=1e-4)
