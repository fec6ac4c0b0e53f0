"""Attention in two-dimensional blocks, and the encoder of `img2img_transformer`."""

import keras
import numpy as np
import pytest
from keras import ops

from t2t import backend, registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models import family
from t2t.models.weights import named_weights
from tests.models.images import compiled, on_jax_too, step_of
from tests.models.test_image_transformer import draw, influence, task_of
from tests.models.tiny import assert_close

SHRUNK = "hidden_size=8,filter_size=6,num_heads=2,num_decoder_layers=1,num_encoder_layers=1"
# On 5 by 5 values, the blocks are padded, and the ring of cached rows wraps around.
BLOCKS = "query_shape=[2,2],memory_flange=[1,3]"
MODELS = {
    "imagetransformer2d": "imagetransformer2d_tiny",
    "img2img_transformer": "img2img_transformer2d_tiny",
}


def build(name, changes, shape):
    hparams = registry.hparams(MODELS[name]).replace(layer_prepostprocess_dropout=0.0)
    rules.check_hparams(hparams.parse(SHRUNK).parse(changes), family.of(name))
    shapes = {"inputs": (2, 2, 1), "targets": shape}
    pairs = Task(dict.fromkeys(shapes, "image"), dict.fromkeys(shapes, 256), shapes=shapes)
    return registry.model(name)(hparams, pairs if "img2img" in name else task_of(shape))


def noisy(name="imagetransformer2d", changes=BLOCKS, shape=(5, 5, 1)):
    model, random = build(name, changes, shape), np.random.default_rng(0)
    for key, weight in named_weights(model).items():
        spread = 0.01 if "query" in key and name == "imagetransformer2d" else 0.4
        weight.assign(random.normal(key.endswith("scale"), spread, weight.shape))
    return model


def inputs_for(model, rows=2):
    shape = model.task.shapes.get("inputs")
    return np.int32(
        np.random.default_rng(2).integers(256 if shape else 3, size=(rows, *(shape or [1])))
    )


def test_no_position_sees_itself_or_one_that_is_drawn_later():
    model = noisy(changes=f"{BLOCKS},num_decoder_layers=3")
    order = model.blocks.order
    assert order[:12].tolist() == [0, 1, 5, 6, 2, 3, 7, 8, 4, 9, 10, 11]
    reached = influence(model)[np.ix_(order, order)]
    assert not np.tril(reached).any() and reached[0, 1:].all()


def test_a_position_sees_its_block_and_its_flange_and_no_more():
    model = noisy(changes="query_shape=[2,2],memory_flange=[1,1]", shape=(4, 6, 1))
    seen = np.flatnonzero(influence(model)[:, 15])  # Row 2, column 3.
    # A value enters at the next position of its block. These are the keys that hold one.
    assert sorted(np.flatnonzero(np.isin(model.blocks.previous, seen))) == [7, 8, 9, 10, 13, 15, 19]


@pytest.mark.parametrize("name", on_jax_too(MODELS, "img2img_transformer"))
def test_the_cached_form_gives_the_same_logits(name):
    model = noisy(name, shape=(5, 5, 1) if name == "imagetransformer2d" else (3, 1, 3))
    inputs, cache = inputs_for(model), model.decoder.empty_cache(2)
    images = np.int32(np.random.default_rng(1).integers(256, size=(2, *model.image.image_shape)))
    logits = compiled(model, {"inputs": inputs, "targets": images}).logits
    step = backend.function(model.next_logits) if backend.HAS_STATIC_SHAPES else model.next_logits
    read, previous = model.read_inputs(ops.array(inputs)), ops.zeros((2, 1), "int32")
    for index in model.blocks.order:
        found, cache = step(previous, read, ops.array(index), cache)
        assert_close(found, logits[:, index], label=str(index))
        previous = ops.array(images.reshape(2, -1, 1)[:, index])


def test_samples_come_back_in_rows_and_keep_the_given_pixels():
    model = noisy(shape=(3, 3, 1))
    images = draw(model, [1, 2], given=np.full((2, 3, 3, 1), 7), count=[0, 3], temperature=0)
    logits = model({"inputs": np.zeros((2, 1), "int32"), "targets": np.int32(images)}).logits
    likeliest = np.asarray(logits).argmax(axis=-1)
    likeliest[1, :3] = 7
    np.testing.assert_equal(images.reshape(2, -1), likeliest)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_to_draw_what_its_inputs_ask_for(name):
    """The class, or an input pixel, decides between three images."""
    keras.utils.set_random_seed(1)
    changes = "hidden_size=16,query_shape=[1,2],memory_flange=[1,1],initializer_gain=1.0"
    model = build(name, changes, (2, 3, 1))
    labels = np.arange(3, dtype="int32")[:, None]
    images = np.int32(40 * labels + 7 * np.arange(6)).reshape(3, 2, 3, 1)
    inputs = np.int32(np.pad(labels, [(0, 0), (3, 0)]).reshape(3, 2, 2, 1))
    batch = {"inputs": inputs if model.has_encoder else labels, "targets": images}
    step = step_of(model, batch)
    for number in range(200):
        step([batch], number, 0.01)
    np.testing.assert_equal(draw(model, [0, 0, 0], labels=batch["inputs"], temperature=0), images)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("imagetransformer2d", "query_shape=[4]", "query_shape must be rows and columns"),
        ("imagetransformer2d", "memory_flange=[-1,2]", "at least 0"),
        ("imagetransformer2d", "kv_filter_width=3", "row by row"),
        ("imagetransformer2d", "local_and_global_att=True", "row by row"),
        ("imagetransformer2d", "dec_attention_type=local_block", "t2t has: local_2d"),
        ("img2img_transformer", "enc_attention_type=local_2d", "local attention in the encoder"),
        ("img2img_transformer", "unconditional=True", "unconditional=False"),
    ],
)
def test_wrong_hparams_are_refused(name, changes, message):
    with pytest.raises(UserError, match=message):
        build(name, changes, (2, 2, 1))


def test_each_model_names_what_suits_the_others_problem():
    pairs, labelled = (build(name, "", (2, 2, 1)) for name in reversed(MODELS))
    with pytest.raises(UserError, match="take img2img_transformer"):
        type(labelled)(labelled.hparams, pairs.task)
    with pytest.raises(UserError, match="class_label to image"):
        type(pairs)(pairs.hparams, labelled.task)
