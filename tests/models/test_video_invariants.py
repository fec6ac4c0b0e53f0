"""What holds for every model that predicts frames."""

import json

import numpy as np
import pytest

from t2t import backend, registry
from t2t.hparams import rules
from t2t.models import family
from t2t.models.weights import named_weights
from t2t.training.learning_rate import learning_rate
from tests.models import video_sets
from tests.models.images import step_of
from tests.models.running import roll_out, training_gradients
from tests.models.video_sets import clips_for, shrunken_model

SEEDS = [5, 6]


@pytest.fixture(scope="module", params=video_sets.MODELS)
def model(request):
    return shrunken_model(f"{request.param}_tiny", noise=0.03)


def predicted(model, clips, seeds=SEEDS):
    return roll_out(model, clips, clips["targets"].shape[1], seeds)["frames"].astype(int)


def test_predictions_depend_on_the_context_and_not_on_the_future(model):
    clips, others = clips_for(model), clips_for(model, seed=1)
    expected = predicted(model, clips)
    future = {name: others[name] for name in ("targets", "target_reward")}
    assert (predicted(model, clips | future) == expected).all()
    assert (predicted(model, clips | {"inputs": others["inputs"]}) != expected).any()

    later = {"target_action": (clips["target_action"] + 1) % video_sets.ACTIONS}
    assert (predicted(model, clips | later)[:, 0] == expected[:, 0]).all()


def test_a_clip_is_predicted_alike_in_any_batch(model):
    clips = clips_for(model)
    alone = predicted(model, {name: one[1:] for name, one in clips.items()}, SEEDS[1:])
    # A last bit of a float may tip a rounding.
    assert (np.abs(alone - predicted(model, clips)[1:]) > 1).mean() < 0.001


def test_every_weight_has_a_gradient(model):
    step = np.array(10**6, backend.COUNTER_DTYPE)
    _, found = training_gradients(model, clips_for(model) | {"step": step})
    assert [name for name, one in found.items() if not 0 < np.abs(one).max() < np.inf] == []


def test_no_set_is_left_out():
    sets = {name for name in registry.list_hparams() if "frame" in name}
    assert sets == video_sets.FAMILIES.keys()


def test_all_required_names_exist(shared):
    by_kind = json.loads((shared / "reference/required.json").read_text())
    required = {kind: families.get("video") for kind, families in by_kind.items()}
    assert {*required["models"]} <= {*registry.list_models()}
    assert {*required["problems"]} <= {*registry.list_problems()}
    tiny = {f"{name}_tiny" for name in required["models"]}
    assert {*required["hparams"], *tiny} <= {*registry.list_hparams()}


@pytest.mark.full
@pytest.mark.parametrize("name", video_sets.FAMILIES)
def test_a_set_takes_a_step(name):
    model = shrunken_model(name)
    for hparams in (registry.hparams(name), model.hparams):
        rules.check_hparams(hparams, family.of(model.name))
        rules.check_training_hparams(hparams)
    before = {key: one.numpy() for key, one in named_weights(model).items()}
    batch, rate = clips_for(model), learning_rate(model.hparams, 100, 1000)
    assert np.isfinite(step_of(model, batch, eagerly=True)([batch], 100, rate)["loss"])
    after = {key: one.numpy() for key, one in named_weights(model).items()}
    assert all(np.isfinite(one).all() for one in after.values())
    assert any((one != before[key]).any() for key, one in after.items())
    assert predicted(model, batch).shape == batch["targets"].shape
