"""Optimizers and schedules follow the original's, step for step."""

import json

import numpy as np
import pytest

from t2t import registry
from t2t.checkpoints import restore, store
from t2t.hparams import keys
from t2t.training.learning_rate import learning_rate
from tests.models.tiny import assert_close, eagerly, train_step
from tests.oracle import recorded

RATES = json.loads((recorded.FIXTURES / "learning_rates.json").read_text())


@pytest.mark.parametrize("first_step", [0, 4], ids=["afresh", "resumed"])
@pytest.mark.parametrize("name", recorded.names("trainings"))
def test_training_lands_on_the_originals_weights(name, first_step, caplog):
    case = f"trainings/{name}"
    model, expected = recorded.fresh_model(case), recorded.expected(case)
    batches = [recorded.features(batch) for batch in expected["batches"]]
    train = train_step(model, batches[0])
    snapshot = restore.restore(model, recorded.checkpoint_of(case, first_step), with_state=True)
    assert snapshot.step == first_step
    if first_step:
        train.state.restore(snapshot.state, snapshot.step)
        assert "starts afresh" not in caplog.text

    with eagerly():
        for step in range(first_step, len(batches)):
            report = train([batches[step]], step, learning_rate(model.hparams, step, 1000))
            assert_close(report["loss"] / report["targets"], expected["losses"][step])

    final = store.read(recorded.checkpoint_of(case, len(batches)), model.task).weights
    assert max(np.abs(final[key] - snapshot.weights[key]).max() for key in final) > 0.02
    for key, weight in train.state.weights.items():
        assert_close(weight.numpy(), final[key], 2e-5, key)


@pytest.mark.parametrize("changes", RATES["rates"])
def test_learning_rates(changes):
    hparams = registry.hparams("transformer_base").parse(RATES["hparams"] + changes)
    rates = [learning_rate(hparams, step, RATES["train_steps"]) for step in RATES["steps"]]
    expected = RATES["rates"][changes]
    np.testing.assert_allclose(rates, expected, rtol=1e-4, atol=1e-6 * max(expected))


def test_every_factor_and_scheme_of_the_original_is_recorded():
    named = {pair.partition("=")[2] for changes in RATES["rates"] for pair in changes.split(",")}
    built = {*keys.SCHEDULE_FACTORS, *keys.CHOICES["learning_rate_decay_scheme"]}
    assert built - named == {"budget_decay", "budget_warmup", "cyclelinear10x", "piecewise", ""}


def test_the_cyclic_scheme_that_fails_in_the_original_swings_between_its_bounds():
    hparams = registry.hparams("transformer_base_v1").replace(
        learning_rate_decay_scheme="cyclelinear10x", learning_rate=1.0, optimizer="Adafactor"
    )
    rates = [learning_rate(hparams, step, 20_000) for step in (4000, 6000, 8000, 12_000)]
    assert rates == pytest.approx([3.3, 1.8, 0.3, 3.3])
