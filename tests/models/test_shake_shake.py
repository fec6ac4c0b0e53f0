"""What is particular to Shake-Shake."""

import keras
import numpy as np
import pytest
from keras import ops

from t2t import backend, registry, settings
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models import family
from t2t.models.shake_shake.model import Shake
from tests.models.images import image_task, step_of, stripes


def tiny(changes=""):
    hparams = settings.build_hparams("shake_shake_quick", "hidden_size=16,num_hidden_layers=8")
    rules.check_hparams(hparams.parse(changes), family.of("shake_shake"))
    return registry.model("shake_shake")(hparams, image_task((4, 5, 1)))


@pytest.mark.slow
def test_it_learns():
    keras.utils.set_random_seed(1)
    model = tiny()
    for layer in model._flatten_layers():
        layer.momentum = 0.8  # Batch norm's averages would need hundreds of steps.
    step = step_of(model, stripes(12, (4, 5, 1)))
    for number in range(80):
        step([stripes(12, (4, 5, 1), number)], number, 0.005 * 0.97**number)
    unseen = stripes(60, (4, 5, 1), seed=1000)
    assert np.mean(np.argmax(model(unseen).logits, axis=-1) == unseen["targets"]) > 0.9


@pytest.mark.jax
def test_each_image_and_each_pass_has_its_own_shares_which_sum_to_one():
    keras.utils.set_random_seed(0)
    shake, ones = Shake(), ops.ones((3, 500, 1, 1, 1))

    def shares(branches):
        return ops.stack(shake(ops.unstack(branches, 3), training=True))

    forward, backward = (np.reshape(one, (3, 500)) for one in backend.vjp(shares, ones, ones))
    for drawn in (forward, backward):
        np.testing.assert_allclose(drawn.sum(axis=0), 1, atol=1e-5)
        np.testing.assert_allclose(drawn.mean(axis=1), 1 / 3, atol=0.03)
        assert drawn.min() > 0 and drawn[0].std() > 0.15
    assert abs(np.corrcoef(forward[0], backward[0])[0, 1]) < 0.15


def test_dropout_applies_in_training():
    """With one branch, nothing else is random."""
    batch = keras.tree.map_structure(ops.array, stripes(3, (4, 5, 1)))
    for rate in (0.0, 0.5):
        model = tiny(f"shake_shake_num_branches=1,layer_prepostprocess_dropout={rate}")
        first, second = (model(batch, training=True).logits for _ in range(2))
        assert np.allclose(first, second) == (rate == 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("num_hidden_layers=10", "must be 8, 14"),
        ("num_hidden_layers=2", "must be 8, 14"),
        ("hidden_size=24", "multiple of 16"),
        ("shake_shake_num_branches=0", "at least 1"),
    ],
)
def test_wrong_hparams_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        tiny(changes)
