import keras
import numpy as np
import pytest

from t2t import backend, settings
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.task import Task
from t2t.layers import products
from t2t.models.weights import named_weights
from t2t.training.train_step import compute_gradients

pytestmark = pytest.mark.jax

SIZES = "hidden_size=8,num_hidden_layers=1"
TRANSFORMER = f"{SIZES},filter_size=24,num_heads=2,attention_dropout=0,relu_dropout=0"


@pytest.mark.parametrize(
    ("name", "hparams_set", "hparams"),
    [
        ("transformer", "transformer_tiny", f"{TRANSFORMER},layer_prepostprocess_dropout=0"),
        pytest.param("lstm_seq2seq", "lstm_seq2seq", f"{SIZES},dropout=0", marks=pytest.mark.full),
    ],
)
def test_gradients_for_a_cpu_equal_the_plain_ones(name, hparams_set, hparams, monkeypatch):
    """Kernels widen and narrow, and the LSTM's lie in a loop."""
    monkeypatch.setattr(products, "_MIN_ROWS", 1)
    monkeypatch.setattr(products, "_MIN_WIDTH", 8)
    transposed, calls = products._transposed, []
    monkeypatch.setattr(products, "_transposed", lambda x: calls.append(x) or transposed(x))
    sides, random = ("inputs", "targets"), np.random.default_rng(0)
    task = Task(dict.fromkeys(sides, "symbol"), dict.fromkeys(sides, 16))
    values = settings.build_hparams(hparams_set, hparams)
    model = Experiment("", "", name, hparams_set, values, None, task, {}).build_model()
    weights = {key: backend.variable_of(one) for key, one in named_weights(model).items()}
    batch = {side: random.integers(1, 16, (3, 5), "int32") for side in sides}

    def gradients(is_for_cpu):
        def compute(batch):
            with products.compiled_for_cpu(is_for_cpu):
                return compute_gradients(model, weights, batch)[0]

        return keras.tree.flatten(backend.to_numpy(backend.function(compute, [model])(batch)))

    expected = gradients(False)
    assert not calls
    for found, wanted in zip(gradients(True), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4, rtol=1e-4)
    assert calls
