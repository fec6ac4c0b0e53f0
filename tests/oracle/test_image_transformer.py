"""The Image Transformer against the original's runs, and what
tools/make_image_transformer_fixtures.py recorded."""

import json
import math

import numpy as np
import pytest

from t2t import backend, registry
from t2t.bin import eval as evaluator
from t2t.checkpoints import experiment, restore
from t2t.checkpoints.run_folder import Names
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.models.weights import named_weights
from t2t.training.optimizers import build_optimizer
from tests.models.images import compiled
from tests.models.tiny import assert_close
from tests.oracle.recorded import FIXTURES, checkpoint_of, expected, features

TASK = Task(
    {"inputs": "class_label", "targets": "image"},
    {"inputs": 3, "targets": 256},
    shapes={"targets": (3, 2, 3)},
)


@pytest.fixture
def restored(tmp_path):
    """Returns the model and the snapshot, with the settings that a command would find."""

    def restore_case(name, changes=""):
        case = f"image_transformers/{name}"
        for path in (FIXTURES / case).iterdir():
            (tmp_path / path.name).write_bytes(path.read_bytes())
        set_name = expected(case)["hparams_set"]
        names = Names("image_cifar10_plain_gen_rev", "imagetransformer", set_name, changes, "/")
        _, hparams = experiment.plan_training(str(tmp_path), names)
        model = registry.model("imagetransformer")(hparams, TASK)
        return model, restore.restore(model, checkpoint_of(case), with_state=True)

    return restore_case


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["conditional", "dilated", "dmol", "local", "relative"])
def test_eval_gives_the_originals_metrics(kind, shared, capsys):
    folder = shared / f"reference/runs/image_{kind}"
    flags = json.loads((folder / "expected.json").read_text())
    metrics, data_dir = flags.pop("metrics"), shared / "reference/data" / flags.pop("data")
    flags |= {"output_dir": folder, "data_dir": data_dir}
    status = evaluator.COMMAND.main([f"--{key}={value}" for key, value in flags.items()])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    scores = json.loads(printed.out)
    assert {key: scores[key] for key in metrics} == pytest.approx(metrics, abs=1e-4)
    assert scores["bits_per_dim"] == pytest.approx(-min(metrics.values()) / math.log(2), abs=2e-4)


@pytest.mark.parametrize("name", ["convolved", "dilated", "local_and_global_att", "mixture"])
def test_logits_and_loss_are_the_originals(name, restored):
    """It ignored `local_and_global_att` and `shared_rel`, which two of these ask for."""
    recorded, (model, _) = expected(f"image_transformers/{name}"), restored(name)
    output = compiled(model, features(recorded["batch"]))
    assert_close(output.logits[..., :4], recorded["first_logits"])
    assert_close(output.losses["targets"] / np.sum(output.weights), recorded["loss"])


def test_the_flags_of_an_old_script_do_not_turn_on_what_the_original_ignored(restored):
    model, _ = restored("local_and_global_att", "local_and_global_att=True")
    assert not model.hparams.local_and_global_att


def test_adafactors_state_fits_the_shortened_position_tables(restored):
    model, snapshot = restored("mixture")
    optimizer = build_optimizer(model.hparams)
    optimizer.build({name: backend.variable_of(one) for name, one in named_weights(model).items()})
    for name, variable in optimizer.state.items():
        assert snapshot.state[name].shape == variable.shape, name


@pytest.mark.parametrize(
    ("name", "reason"), [("global", "no causal mask"), ("experts", "counting later positions")]
)
def test_checkpoints_that_saw_later_pixels_are_refused(name, reason, restored):
    assert expected(f"image_transformers/{name}")["leak"] > 0.01
    with pytest.raises(UserError, match=reason):
        restored(name)
