"""Invariants of the models that classify images."""

import keras
import numpy as np
import pytest

from t2t import registry, settings
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models import family
from t2t.models.revnet import model as revnet
from t2t.models.weights import named_weights
from t2t.training.learning_rate import learning_rate
from tests.models.images import (
    TINY,
    assert_trains_alike,
    classifier,
    compiled,
    default_on_accelerator,
    gradients_of,
    image_task,
    on_jax_too,
    step_of,
    stripes,
)
from tests.models.tiny import PAIRS, assert_close

each_model = pytest.mark.parametrize("name", TINY)
SETS = {
    name: model
    for model in TINY
    for name in registry.list_hparams()
    if family.of(None, name) is family.of(model)
}
SHRUNK = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "filter_sizes": [4, 4, 4, 6, 6],
    "layer_sizes": [2, 1, 1, 1],
    "num_channels_init_block": 4,
    "num_channels": [2, 3, 4, 4],
}


def statistics_of(model):
    return {name: one.numpy() for name, one in named_weights(model).items() if not one.trainable}


@pytest.mark.slow
@each_model
def test_a_model_learns(name):
    model, batch = classifier(name, "optimizer=adam,weight_decay=0"), stripes(24)
    step = step_of(model, batch)
    for number in range(400 if name == "revnet" else 100):  # Its statistics move slowly.
        step([stripes(24, seed=number)], number, 0.01 * 0.99**number)
    unseen = stripes(60, seed=1000)
    assert np.mean(np.argmax(model(unseen).logits, axis=-1) == unseen["targets"]) > 0.95


@each_model
def test_an_example_is_classified_alike_in_any_batch(name):
    """The images are not square, on which Tensor2Tensor's Xception failed."""
    model, batch = classifier(name), stripes(4)
    alone = model({key: value[2:3] for key, value in batch.items()}).logits
    assert_close(model(batch).logits[2:3], alone)


def test_every_kernel_of_a_revnet_without_bottlenecks_learns():
    """Tensor2Tensor discarded the first convolution of each unit."""
    _, found = gradients_of(classifier("revnet"), stripes(6))
    kernels = {name: np.abs(one).max() for name, one in found.items() if name.endswith("kernel")}
    assert "stage_1/block_0_f/conv_0/kernel" in kernels and min(kernels.values()) > 1e-6


@pytest.mark.parametrize(
    "changes", on_jax_too(["", "bottleneck=True,num_layers_per_block=[2]"], "")
)
def test_reversible_stages_equal_ordinary_ones_and_update_statistics_once(changes, monkeypatch):
    model, batch = classifier("revnet", changes), stripes(6)
    start = statistics_of(model)
    found, found_statistics = gradients_of(model, batch)[1], statistics_of(model)
    for name, value in start.items():
        named_weights(model)[name].assign(value)

    def ordinary(stage, x1, x2):
        return stage._with_activations(x1, x2, training=True)

    monkeypatch.setattr(revnet._ReversibleStage, "_without_activations", ordinary)
    for name, expected in gradients_of(model, batch)[1].items():
        assert_close(found[name], expected, 1e-3 * max(np.abs(expected).max(), 0.1), name)
    for name, expected in statistics_of(model).items():
        assert np.any(expected != start[name]), name
        assert_close(found_statistics[name], expected, 1e-6, name)


@pytest.mark.parametrize("name", [name for name, model in SETS.items() if model == "xception"])
def test_weight_decay_does_not_swamp_the_loss_of_xception(name):
    """With Tensor2Tensor's 3.0, the decay is hundreds of times the loss."""
    model = classifier("xception", "hidden_size=32")
    squares = sum(np.square(weight).sum() for weight in model.trainable_weights)
    assert registry.hparams(name).weight_decay * squares / 2 < 0.1 * np.log(10)


@pytest.mark.full
@pytest.mark.parametrize("name", SETS)
def test_a_set_takes_a_step(name):
    hparams = settings.build_hparams(name)
    hparams = hparams.replace(**{key: size for key, size in SHRUNK.items() if key in hparams})
    if SETS[name] == "revnet":
        hparams.num_layers_per_block = [1] * len(hparams.num_layers_per_block)
    rules.check_hparams(hparams, family.of(SETS[name]))
    rules.check_training_hparams(hparams)
    model = registry.model(SETS[name])(hparams, image_task((40, 36, 3)))
    before = {key: one.numpy() for key, one in named_weights(model).items()}
    batch, rate = stripes(4, (40, 36, 3)), learning_rate(hparams, 100, 1000)
    assert np.isfinite(step_of(model, batch, eagerly=True)([batch], 0, rate)["loss"])
    for key, weight in named_weights(model).items():
        assert np.isfinite(weight).all(), key
        assert not key.endswith("kernel") or np.any(weight.numpy() != before[key]), key


@pytest.mark.full
@each_model
@pytest.mark.parametrize(
    ("dtype", "use_xla"), [("float32", True), ("bfloat16", False), ("float16", True)]
)
def test_a_step_is_the_same_with_xla_and_near_it_in_16_bits(name, dtype, use_xla):
    keras.utils.set_random_seed(0)
    plain, batch = classifier(name, "optimizer=sgd"), stripes(12)
    changes = f"optimizer=sgd,activation_dtype={dtype},mixed_precision_optimizer_init_loss_scale=4"
    other = classifier(name, changes)
    for ours, theirs in zip(plain.weights, other.weights, strict=True):
        theirs.assign(ours)
    steps = step_of(plain, batch), step_of(other, batch, use_xla=use_xla)
    expected, found = ([step([batch], n, 0.02)["loss"] for n in range(3)] for step in steps)
    assert expected[2] < expected[0]
    assert found == pytest.approx(expected, rel=1e-4 if dtype == "float32" else 0.03)


@pytest.mark.parametrize("name", on_jax_too(["basic_fc_relu", "resnet", "xception"], "resnet"))
def test_an_accelerators_bfloat16_trains_and_labels_as_float32_does(name):
    keras.utils.set_random_seed(0)
    changes = "hidden_size=32" * (name == "xception")  # A norm over 8 channels magnifies rounding.
    models, batch = default_on_accelerator(lambda: classifier(name, changes)), stripes(24)
    exact, rounded = (compiled(one, batch).logits for one in models)
    assert_close(rounded, exact, 0.03 * np.abs(exact).max())
    assert_trains_alike(models, batch)


def test_models_and_problems_of_another_kind_are_refused():
    with pytest.raises(UserError, match=r"gives labels to images.*symbol to symbol"):
        registry.model("xception")(settings.build_hparams("xception_tiny"), PAIRS)
    with pytest.raises(UserError, match="does not work on images"):
        hparams = settings.build_hparams("transformer_tiny")
        registry.model("transformer")(hparams, image_task((8, 8, 3)))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("resnet_50", "layer_sizes=[2,2]", "layer_sizes needs 4 values"),
        ("resnet_50", "block_fn=wide", "t2t has: bottleneck, residual"),
        ("resnet_50", "use_td=True", "targeted dropout"),
        ("revnet_104", "dim=3d", "over volumes"),
        ("revnet_104", "num_channels_init_block=7", "must be even"),
        ("revnet_38_cifar", "num_channels=[32,16,16]", "must not fall"),
        ("xception_base", "dropout=1", "below 1"),
    ],
)
def test_wrong_hparams_are_named(name, changes, message):
    with pytest.raises(UserError, match=message):
        rules.check_hparams(settings.build_hparams(name, changes), family.of(SETS[name]))


def test_a_key_has_its_familys_meaning(caplog):
    settings.build_hparams("xception_tiny", "dropout=0.5,hidden_size=8")
    assert not caplog.messages
    settings.build_hparams("resnet_50", "dropout=0.5,hidden_size=8")
    assert len(caplog.messages) == 2
    model, batch = (
        classifier("xception", "dropout=0.5"),
        keras.tree.map_structure(keras.ops.array, stripes(3)),
    )
    assert np.any(model(batch, training=True).logits != model(batch, training=True).logits)
