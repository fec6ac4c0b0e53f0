"""Against what tools/make_optimizer_fixture.py recorded. tests/oracle has Adam and Adafactor."""

import json
from pathlib import Path

import numpy as np
import pytest
from keras import ops

from t2t import backend, registry
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.training.learning_rate import learning_rate
from t2t.training.optimizers import build_optimizer

pytestmark = pytest.mark.jax

RECORD = json.loads(Path(__file__).with_name("original.json").read_text())


@pytest.mark.parametrize("changes", RECORD["results"])
def test_an_optimizer_lands_on_the_originals_weights(changes):
    optimizer = build_optimizer(registry.hparams("basic_1").parse(f"optimizer={changes}"))
    weights = {"kernel": backend.new_variable(RECORD["start"])}
    optimizer.build(weights)
    for number, (gradient, rate) in enumerate(
        zip(RECORD["gradients"], RECORD["rates"], strict=True)
    ):
        gradients = {"kernel": ops.array(gradient, "float32")}
        optimizer.apply(weights, gradients, ops.array(rate), ops.array(float(number)))
    np.testing.assert_allclose(weights["kernel"], RECORD["results"][changes], atol=1e-6)


def test_the_piecewise_scheme_has_the_originals_rates():
    record = RECORD["piecewise"]
    unbounded = registry.hparams("basic_1").replace(learning_rate_decay_scheme="piecewise")
    hparams = unbounded.replace(**record["hparams"])
    rules.check_training_hparams(hparams)
    rates = [learning_rate(hparams, step, 1000) for step in record["steps"]]
    np.testing.assert_allclose(rates, record["rates"], rtol=1e-4)
    for wrong in (unbounded, hparams.replace(learning_rate_boundaries=[300, 150])):
        with pytest.raises(UserError, match="rising learning_rate_boundaries"):
            rules.check_training_hparams(wrong)
