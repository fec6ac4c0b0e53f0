import keras
import pytest

from t2t.errors import UserError
from t2t.models.model import Model
from t2t.models.weights import named_weights
from tests.models.tiny import PAIRS, TEXT, padded, tiny_model


class UnnamedLayers(Model):
    def __init__(self, hparams, task):
        super().__init__(hparams, task)
        self.recurrent = keras.layers.GRU(8, return_sequences=True)
        self.hidden = [keras.layers.Dense(8), keras.layers.Dense(8)]
        self.last = keras.Sequential([keras.layers.LayerNormalization(), keras.layers.Conv1D(8, 1)])
        self.gain = self.add_weight((8,), "ones")

    def body(self, features, training):
        x = self.recurrent(features["targets"])
        return self.last(self.hidden[1](self.hidden[0](x))) * self.gain


def test_names_do_not_depend_on_what_the_process_built_before():
    first, second = (tiny_model(TEXT, model_class=UnnamedLayers) for _ in range(2))
    assert first.hidden[0].name != second.hidden[0].name
    assert list(named_weights(first)) == list(named_weights(second))
    assert len(named_weights(first)) == len(first.weights)
    assert named_weights(second)["dense/kernel"] is second.hidden[0].kernel
    assert named_weights(second)["dense_1/kernel"] is second.hidden[1].kernel


def test_the_transformers_names_are_those_in_stored_checkpoints():
    attention = [f"attention/{role}/kernel" for role in ("query", "key", "value", "output")]
    network = [
        f"network/{one}/{kind}" for one in ("hidden_0", "output") for kind in ("kernel", "bias")
    ]
    parts = {
        "encoder/stack/layer_0/self_attention": attention,
        "encoder/stack/layer_0/feed_forward": network,
        "decoder/layer_0/self_attention": attention,
        "decoder/layer_0/cross_attention": attention,
        "decoder/layer_0/feed_forward": network,
    }
    norms = [*(f"{part}/pre" for part in parts), "encoder/stack/final", "decoder/final"]
    assert set(named_weights(tiny_model(PAIRS))) == {
        "inputs/embedding/table",
        "encoder/target_spaces",
        *(f"{part}/{name}" for part, names in parts.items() for name in names),
        *(f"{owner}/norm/{kind}" for owner in norms for kind in ("scale", "bias")),
    }


def test_a_model_without_attention_has_no_attention_weights():
    with pytest.raises(UserError, match="has no attention to show"):
        tiny_model(TEXT, model_class=UnnamedLayers).attention_weights({"targets": padded([[2]])})
