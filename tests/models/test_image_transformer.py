"""What must hold for every kind of attention, routing and likelihood."""

import dataclasses

import numpy as np
import pytest
from keras import ops, tree

from t2t import backend, registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models import family
from t2t.models.weights import named_weights
from tests.models.images import (
    assert_trains_alike,
    compiled,
    default_on_accelerator,
    gradients_of,
    on_jax_too,
)
from tests.models.tiny import PAIRS, assert_close

SHRUNK = (
    "hidden_size=8,filter_size=6,num_heads=2,num_decoder_layers=1,num_hidden_layers=1,"
    "block_length=2,num_mixtures=2,moe_num_experts=4,moe_hidden_sizes=6 4,moe_overhead_eval=0.6"
)
KINDS = {
    "local": "",
    "relative": "dec_attention_type=rel_local_1d,block_length=4",
    "relative_shared": "dec_attention_type=rel_local_1d,shared_rel=True,block_length=20",
    "dilated": "dec_attention_type=dilated,block_width=3,gap_sizes=[1],num_memory_blocks=2",
    "global": "dec_attention_type=global,pos=emb",
    "local_and_global": "local_and_global_att=True",
    "convolved": "q_filter_width=2,kv_filter_width=3",
    "experts": "moe_layers_decoder=0,moe_k=3",
    "one_expert": "ffn_layer=local_moe_tpu,moe_k=1",
    "mixture": "likelihood=dmol,layer_preprocess_sequence=n,layer_postprocess_sequence=da",
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def task_of(shape):
    kinds = {"inputs": "class_label", "targets": "image"}
    return Task(kinds, {"inputs": 3, "targets": 256}, shapes={"targets": shape})


def hparams_of(changes=""):
    hparams = registry.hparams("imagetransformer_base").replace(
        num_memory_blocks=1, moe_layers_decoder="", recompute_layers=False
    )
    rules.check_hparams(hparams.parse(SHRUNK).parse(changes), family.of("imagetransformer"))
    return hparams


def tiny(changes="", shape=(2, 2, 3), name="imagetransformer"):
    model = registry.model(name)(hparams_of(changes), task_of(shape))
    random = np.random.default_rng(0)
    for name, weight in named_weights(model).items():
        weight.assign(random.normal(name.endswith("scale"), 0.4, weight.shape))
    return model


def batch_for(model, rows=2):
    images = np.random.default_rng(1).integers(0, 256, (rows, *model.task.shapes["targets"]))
    return {"inputs": np.arange(rows, dtype="int32")[:, None] % 3, "targets": np.int32(images)}


def influence(model, training=False):
    """Returns whether a change at each position reaches the logits of each, [changed, position]."""
    length = model.image.length
    images = np.repeat(batch_for(model, 1)["targets"], length + 1, axis=0)
    images.reshape(length + 1, length, -1)[np.arange(length), np.arange(length)] ^= 128
    batch = {"inputs": np.zeros((length + 1, 1), "int32"), "targets": images}
    logits = compiled(lambda batch: model(batch, training=training).logits, batch)
    return np.abs(logits[:-1] - logits[-1]).max(axis=-1) > 1e-5


def draw(model, seeds, *, labels=None, given=None, count=0, temperature=1.0, sample=None):
    seeds = np.int32(seeds)
    given = np.zeros((len(seeds), *model.task.shapes["targets"])) if given is None else given
    labels = 0 * seeds if labels is None else np.int32(labels)
    arguments = labels, np.uint8(given), 0 * seeds + np.int32(count), np.float32(temperature), seeds
    return compiled(sample or model.sample, *arguments)


@every_kind
def test_no_position_sees_itself_or_a_later_one(kind):
    model = tiny(KINDS[kind], (3, 2, 3))
    for training in (False, True):
        reached = influence(model, training)
        assert not np.tril(reached).any()
        assert np.diagonal(reached, 1).all()


@pytest.mark.parametrize(
    ("kind", "seen"),
    [
        ("local", [8, 9, 10, 11]),
        ("relative", [4, 5, 6, 7, 8, 9, 10, 11]),
        ("dilated", [2, 3, 4, 6, 7, 8, 10, 11]),
        ("convolved", [6, 7, 8, 9, 10, 11]),
        ("global", range(1, 12)),
        ("local_and_global", range(1, 12)),
    ],
)
def test_the_last_position_sees_its_window_and_no_more(kind, seen):
    model = tiny(KINDS[kind])
    for name, weight in named_weights(model).items():
        if "query" in name:  # A sharp softmax would hide some keys.
            weight.assign(weight * 0.01)
    # A value enters one position later.
    assert (np.flatnonzero(influence(model)[:, -1]) + 1).tolist() == list(seen)


@pytest.mark.parametrize("kind", on_jax_too(KINDS, "relative"))
def test_the_cached_form_gives_the_same_logits(kind):
    model = tiny(KINDS[kind], (3, 2, 3) if kind == "mixture" else (2, 2, 3))
    batch, cache = batch_for(model), model.decoder.empty_cache(2)
    values, logits = (
        batch["targets"].reshape(2, model.image.length, -1),
        compiled(lambda batch: model(batch).logits, batch),
    )
    step = backend.function(model.next_logits) if backend.HAS_STATIC_SHAPES else model.next_logits
    for index in range(model.image.length):
        previous = ops.array(values[:, index - 1])
        found, cache = step(previous, batch["inputs"], ops.array(index), cache)
        assert_close(found, logits[:, index], label=str(index))


@every_kind
def test_every_weight_has_a_gradient(kind):
    model = tiny(KINDS[kind])
    model.hparams.moe_loss_coef = 0.0  # The gate must learn without the balance loss.
    for name, gradient in gradients_of(model, batch_for(model))[1].items():
        assert 0 < np.abs(gradient).max() < np.inf, name


def test_local_attention_takes_linear_memory_and_a_cache_of_one_size():
    import tensorflow as tf

    def largest_tensor_and_cache(side):
        model = tiny("block_length=256", (side, side, 1))
        graph = tf.function(model, autograph=False).get_concrete_function(batch_for(model, 1)).graph
        sizes = [one.shape.num_elements() for op in graph.get_operations() for one in op.outputs]
        cache = tree.flatten(model.decoder.empty_cache(1))
        return max(filter(None, sizes)), [one.shape for one in cache]

    (small, cache), (large, same_cache) = map(largest_tensor_and_cache, (32, 64))
    assert (small, large) == (2 * 1024 * 512, 2 * 4096 * 512)
    assert cache == same_cache


@pytest.mark.parametrize("unconditional", [False, True])
def test_each_class_has_an_effect_unless_the_model_is_unconditional(unconditional):
    model = tiny(f"unconditional={unconditional}")
    batch = batch_for(model, 3)
    batch["targets"][:] = batch["targets"][0]
    assert len({round(float(one), 3) for one in model(batch).logits[:, -1, 0]}) == (
        1 if unconditional else 3
    )


def test_imagetransformer_moe_has_a_balance_loss_that_filler_rows_leave_alone():
    model = tiny(KINDS["experts"] + ",num_hidden_layers=2", name="imagetransformer_moe")
    assert len(model.decoder.blocks) == 2
    batch = batch_for(model, 3)
    alone = model({name: one[:2] for name, one in batch.items()}).losses["balance"]
    filled = model(batch | {"is_example": np.array([True, True, False])}).losses["balance"]
    assert float(filled) == pytest.approx(float(alone), rel=1e-4) and alone > 0


@pytest.mark.parametrize("kind", ["local", "mixture"])
def test_a_sample_depends_on_its_seed_and_not_on_its_batch(kind):
    model = tiny(KINDS[kind], (1, 2, 3))
    together = draw(model, [5, 0, -9], labels=[0, 2, 2])
    assert together.dtype == np.uint8 and together.shape == (3, 1, 2, 3)
    np.testing.assert_equal(draw(model, [-9, 0], labels=[2, 2]), together[:0:-1])
    assert (together[1] != together[2]).any()


@pytest.mark.parametrize("kind", ["local", "mixture"])
def test_completion_keeps_the_given_pixels_and_goes_on_as_sampling_would(kind):
    model = tiny(KINDS[kind], (2, 1, 3))
    (whole,) = draw(model, [1])
    given = np.stack([whole, 255 - whole, 255 - whole])
    given[0, 1] = 0
    same, other, kept = draw(model, [1, 1, 1], given=given, count=[1, 1, 2])
    np.testing.assert_equal(same, whole)
    np.testing.assert_equal(kept, given[2])
    assert (other[0] == given[1, 0]).all() and (other[1] != given[1, 1]).any()


def test_a_temperature_of_zero_takes_the_likeliest_values():
    model = tiny(shape=(2, 2, 1))
    images = draw(model, [1, 2], temperature=0)
    logits = model({"inputs": np.zeros((2, 1), "int32"), "targets": np.int32(images)}).logits
    np.testing.assert_equal(np.argmax(logits, axis=-1), images.reshape(2, -1))


@pytest.mark.filterwarnings("ignore:You are using a softmax over axis")
@pytest.mark.parametrize(("kind", "temperature"), [("local", 1), ("local", 0.5), ("mixture", 1)])
def test_samples_follow_the_likelihood(kind, temperature):
    model = tiny(KINDS[kind], (1, 1, 1))
    levels = np.arange(256, dtype="int32").reshape(256, 1, 1, 1)
    logits = model({"inputs": np.zeros((256, 1), "int32"), "targets": levels}).logits
    odds = np.exp(
        -model.image.negative_log_likelihood(logits, levels[..., 0, 0])[:, 0] / temperature
    )
    counts = np.bincount(draw(model, range(4000), temperature=temperature).ravel(), minlength=256)
    assert np.abs(np.cumsum(counts / 4000 - odds / odds.sum())).max() < 0.03  # Kolmogorov's test.


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["experts", "mixture"])
def test_sampling_is_the_same_under_xla_and_in_a_saved_model(kind, tmp_path):
    import tensorflow as tf

    model = tiny(f"{KINDS[kind]},{KINDS['relative']},{KINDS['convolved']}")
    row, images = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 2, 2, 3], tf.uint8)
    holder = tf.Module()
    holder.weights = [one.value for one in model.variables]
    holder.sample = tf.function(model.sample, [row, images, row, tf.TensorSpec([]), row])
    tf.saved_model.save(holder, str(tmp_path))
    loaded, expected = tf.saved_model.load(str(tmp_path)), draw(model, [3, 4])
    for sample in (loaded.sample, tf.function(model.sample, jit_compile=True)):
        np.testing.assert_equal(draw(model, [3, 4], sample=sample), expected)


@pytest.mark.parametrize("kind", ["relative", "experts", "convolved", "mixture"])
def test_it_runs_in_sixteen_bits(kind):
    exact, rounded = tiny(KINDS[kind]), tiny(f"{KINDS[kind]},activation_dtype=float16")
    losses = [float(one(batch_for(one)).losses["targets"]) for one in (exact, rounded)]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)
    assert draw(rounded, [1]).any()


@pytest.mark.parametrize("kind", on_jax_too(["relative", "experts", "mixture"], "experts"))
def test_an_accelerators_bfloat16_trains_and_samples_as_float32_does(kind):
    models = default_on_accelerator(lambda: tiny(KINDS[kind], (2, 1, 3)))
    assert_trains_alike(models, batch_for(models[0], 32))
    exact, rounded = (np.int32(draw(one, range(64))) for one in models)
    assert np.mean(np.abs(rounded - exact) <= 2) > 0.85 and len(np.unique(exact)) > 20


def test_recomputed_layers_give_the_same_gradients():
    models = (tiny(f"{KINDS['relative']},recompute_layers={on}") for on in (0, 1))
    plain, recomputed = (gradients_of(one, batch_for(one))[1] for one in models)
    for name, expected in plain.items():
        assert_close(recomputed[name], expected, label=name)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("dec_attention_type=local_2d", "t2t has: local_1d"),
        ("block_length=0", "block_length must be above 0"),
        ("dec_attention_type=dilated,gap_sizes=[1],num_decoder_layers=2", "needs 2 gap_sizes"),
        ("local_and_global_att=True,num_heads=1", "must be even"),
        ("moe_layers_decoder=last", "moe_layers_decoder must be whole numbers"),
        ("moe_layers_decoder=0,moe_k=5", "moe_k=5 exceeds moe_num_experts=4"),
        ("moe_layers_decoder=0,recompute_layers=True", "lose the balance loss"),
        ("likelihood=dmol,label_smoothing=0.1", "no classes to smooth"),
        ("scheduled_sampling_prob=1", "lacks scheduled sampling"),
    ],
)
def test_wrong_hparams_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        tiny(changes)


def test_wrong_problems_are_refused():
    images = task_of((2, 2, 3))
    for message, task in {
        "generates images": PAIRS,
        "Add _rev": Task({"inputs": "image", "targets": "class_label"}, {}),
        "unconditional=True": dataclasses.replace(images, modalities={"targets": "image"}),
    }.items():
        with pytest.raises(UserError, match=message):
            registry.model("imagetransformer")(hparams_of(), task)
