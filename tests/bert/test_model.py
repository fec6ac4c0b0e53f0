"""BERT's masks, its losses and its optimizer."""

import numpy as np
import pytest
from keras import ops, tree

from t2t import backend, registry
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models import family
from t2t.models.bert import masking
from t2t.models.weights import named_weights
from t2t.text.wordpiece_encoder import CLASS_ID, FIRST_PIECE_ID, MASK_ID, SEPARATOR_ID
from t2t.training.learning_rate import learning_rate
from t2t.training.optimizers import build_optimizer
from t2t.training.train_step import reseed
from tests.bert.cases import batch, experiment, pieces
from tests.models.running import training_gradients

KINDS = {
    "labels": ("class_label", {}, [[0], [2]]),
    "spans": ("span", {}, [[5, 6], [0, 0]]),
    "masked": ("symbol", {}, None),
    "electra": ("symbol", {"pretraining": "electra"}, None),
}
TEXTS = ["the dog?\tthe cat is running to the dog", "cat\tthe dog"]


def features(targets, rows=slice(None), width=0):
    ids = batch(pieces(takes_pairs=bool(targets)), TEXTS[rows], width)
    return {"inputs": ids, "targets": np.int32(targets[rows])} if targets else {"targets": ids}


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    kind, changes, targets = KINDS[request.param]
    return experiment(kind, initializer_gain=0.3, **changes).build_model(), targets


@pytest.mark.jax
def test_an_example_counts_the_same_in_any_batch(case):
    model, targets = case
    compiled = backend.function(lambda batch: model(batch)[2:], [model])

    def sums(*arguments):
        return np.array(tree.flatten(compiled(features(targets, *arguments))))

    apart = sums(slice(0, 1), 16) + sums(slice(1, 2), 16)
    np.testing.assert_allclose(sums(slice(None), 35), apart, rtol=1e-4)


def test_every_weight_gets_a_gradient(case):
    model, targets = case
    _, found = training_gradients(model, features(targets))
    idle = [name for name, one in found.items() if not 0 < np.abs(one).max() < np.inf]
    # A softmax does not change if all its logits do.
    assert [name for name in idle if not name.endswith(("key/bias", "spans/bias"))] == []


def test_the_detector_does_not_train_the_generator():
    model = experiment("symbol", pretraining="electra").build_model()
    _, found = training_gradients(model, features(None), "detection")
    taught = {name.partition("/")[0] for name, one in found.items() if np.any(one)}
    assert taught == {"detector", "embeddings", "encoder"}


@pytest.mark.jax
@pytest.mark.parametrize("kind", ["labels", "spans", "masked"])
def test_bfloat16_gives_nearly_the_loss_and_the_gradients_of_float32(kind):
    modality, changes, targets = KINDS[kind]
    exact, rounded = (
        experiment(modality, activation_dtype=dtype, initializer_gain=0.1, **changes).build_model()
        for dtype in ("float32", "bfloat16")
    )
    assert rounded.compute_dtype == "bfloat16"
    for name, weight in named_weights(rounded).items():
        weight.assign(named_weights(exact)[name])

    def measured(model):
        reseed(model, 1, 0)
        loss, gradients = training_gradients(model, features(targets))
        return loss, np.concatenate([np.ravel(gradients[name]) for name in sorted(gradients)])

    (loss, gradients), (wanted_loss, wanted) = measured(rounded), measured(exact)
    assert loss == pytest.approx(wanted_loss, rel=0.01)
    assert 1e-5 < np.linalg.norm(gradients - wanted) / np.linalg.norm(wanted) < 0.03


@pytest.mark.jax
@pytest.mark.parametrize("width", [22, 64])
def test_a_text_gets_the_same_masks_on_each_back_end_and_under_any_padding(width):
    ids = np.int32([[CLASS_ID, *range(30_000, 30_020), SEPARATOR_ID, *[0] * (width - 22)]])

    def corrupted(ids):
        uniform = masking.HashedUniform.from_ids(ids)
        masked = masking.select_positions(ids, 0.3, uniform)
        return masked.put(ids, masking.corrupt(masked, 0.5, 0.5, 30_522, uniform))

    [found] = np.asarray(backend.function(corrupted)(ids))
    changed = {at: found[at] for at in np.flatnonzero(found != ids[0])}
    assert changed == dict.fromkeys([4, 5, 6, 9], MASK_ID) | {14: 26_723, 17: 14_338}


def test_a_text_beyond_the_positions_is_cut_and_closed():
    framed = (
        experiment("class_label").build_model().embeddings.add_special_tokens(np.full((1, 99), 9))
    )
    assert np.asarray(framed).tolist() == [[CLASS_ID, *[9] * 38, SEPARATOR_ID]]


def test_masks_have_the_shares_of_the_paper():
    ids = np.tile(np.int32([CLASS_ID, *[9] * 20, SEPARATOR_ID, 0, 0]), (4000, 1))
    ids[0], ids[1, 2:] = 0, 0
    uniform = masking.HashedUniform(ops.cast(ops.arange(4000), "uint32"))
    masked = masking.select_positions(ids, 0.15, uniform)
    used = np.asarray(masked.is_used)
    assert used.sum(axis=1).tolist() == [0, 1, *[3] * 3998]
    corrupted = masking.corrupt(masked, 0.8, 0.1, 1000, uniform)
    values = np.asarray(corrupted)[used]
    assert [np.mean(values == MASK_ID), np.mean(values == 9)] == pytest.approx([0.8, 0.1], abs=0.01)
    assert values[values != MASK_ID].min() >= FIRST_PIECE_ID and values.max() == 999
    by_place = np.mean(masked.put(ids, corrupted) == MASK_ID, axis=0)
    assert by_place == pytest.approx([0, *[0.12] * 20, 0, 0, 0], abs=0.02)


def test_the_generator_samples_ordinary_pieces_by_their_odds():
    logits = np.tile(np.log(np.float32([9] * FIRST_PIECE_ID + [1, 3, 6])), (2000, 4, 1))
    drawn = masking.sample(logits, masking.HashedUniform(ops.cast(ops.arange(2000), "uint32")))
    shares = np.bincount(np.ravel(drawn)) / 8000
    assert shares == pytest.approx([0] * FIRST_PIECE_ID + [0.1, 0.3, 0.6], abs=0.015)


def test_learning_rates_fall_layer_by_layer_and_only_matrices_decay():
    run = experiment("class_label", optimizer_layer_rate_decay=0.5, optimizer_adam_w_weight_decay=2)
    model = run.build_model()
    names = named_weights(model)
    weights = {name: backend.new_variable(ops.ones(one.shape)) for name, one in names.items()}
    optimizer = build_optimizer(run.hparams)
    optimizer.set_layer_depths(model.layer_depths(weights))
    optimizer.build(weights)
    ones = {name: ops.ones(one.shape) for name, one in weights.items()}
    optimizer.apply(weights, ones, ops.array(0.1), ops.array(0.0))
    shares = {"targets": 1, "pooler": 1, "layer_1": 0.5, "layer_0": 0.25, "embeddings": 0.125}
    for name, weight in weights.items():
        [share] = (share for part, share in shares.items() if part in name)
        fall = 0.1 * share * (3 if len(weight.shape) > 1 else 1)
        np.testing.assert_allclose(1 - weight.numpy(), fall, rtol=1e-3, err_msg=name)


def test_the_schedule_spans_the_steps_or_the_minutes():
    hparams = registry.hparams("bert_base_finetune").replace(learning_rate_constant=1.0)
    wanted = pytest.approx([0.5 * 0.95, 0.9, 0.5, 0], abs=2e-3)
    assert [learning_rate(hparams, step, 10_000) for step in (500, 1000, 5000, 10_000)] == wanted
    assert [learning_rate(hparams, 30, 250_000, spent) for spent in (0.05, 0.1, 0.5, 1)] == wanted


@pytest.mark.parametrize(
    "change", ["max_length=512", "mask_rate=0", "optimizer=adam", "pretraining=nsp", "doc_stride=0"]
)
def test_settings_that_cannot_work_are_refused(change):
    with pytest.raises(UserError, match=change.partition("=")[0]):
        rules.check_hparams(registry.hparams("bert_base_finetune").parse(change), family.of("bert"))
