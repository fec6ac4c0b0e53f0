"""What must hold for every mechanism of the Transformer."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from t2t import registry
from t2t.hparams import keys
from t2t.models.model import Model
from t2t.models.weights import named_weights
from t2t.search import beam
from tests.models.tiny import LABELS, PAIRS, TEXT, assert_close, batch_of, padded, tiny_model

RELATIVE = "max_relative_position=3,add_relative_to_values=True,self_attention_type="
MECHANISMS = {
    "plain": (PAIRS, "num_hidden_layers=2"),
    "language_model": (TEXT, "num_hidden_layers=2,shared_embedding_and_softmax_weights=False"),
    "post_norm": (PAIRS, "layer_preprocess_sequence=none,layer_postprocess_sequence=dan,pos=emb"),
    "relative": (PAIRS, RELATIVE + "dot_product_relative,pos=none"),
    "relative_v2": (TEXT, RELATIVE + "dot_product_relative_v2"),
    "unmasked_relative_v2": (
        PAIRS,
        RELATIVE + "dot_product_unmasked_relative_v2,heads_share_relative_embedding=True",
    ),
    "proximity": (PAIRS, "proximity_bias=True,unidirectional_encoder=True,use_pad_remover=False"),
    "widths": (PAIRS, "attention_key_channels=4,attention_value_channels=6,norm_type=none"),
    "convolution": (PAIRS, "ffn_layer=conv_relu_conv,num_hidden_layers=2"),
    "prepend_masked": (PAIRS, "prepend_mode=prepend_inputs_masked_attention"),
    "prepend_full": (PAIRS, "prepend_mode=prepend_inputs_full_attention,num_hidden_layers=2"),
    "reversible": (PAIRS, "num_hidden_layers=2", registry.model("transformer_revnet")),
}
INEXACTLY_PACKED = {"convolution", "prepend_full"}
EXAMPLES = [
    {"inputs": [5, 3, 9, 2, 1], "targets": [4, 8, 1]},
    {"inputs": [7, 1], "targets": [2, 10, 6, 6, 3, 1]},
    {"inputs": [8, 4, 1], "targets": [9, 5, 1]},
]

each_mechanism = pytest.mark.parametrize("mechanism", MECHANISMS)


@functools.cache
def model_for(mechanism):
    return tiny_model(*MECHANISMS[mechanism])


def prepended(mechanism, example):
    return [*example["inputs"], 0] if mechanism.startswith("prepend") else []


def examples_for(mechanism):
    return [one | {"targets": prepended(mechanism, one) + one["targets"]} for one in EXAMPLES]


def decoding_features(mechanism, forced):
    model = model_for(mechanism)
    features = {"inputs": batch_of(PAIRS, EXAMPLES)["inputs"]}
    if not model.task.has_inputs:
        features = {"rows": tf.zeros(len(EXAMPLES), tf.int32)}
    prefixes = [
        prepended(mechanism, one) + one["targets"][:count]
        for one, count in zip(EXAMPLES, forced, strict=True)
    ]
    if any(prefixes):
        features["prefix"] = padded(prefixes)
        features["prefix_lengths"] = tf.constant([len(prefix) for prefix in prefixes])
    return features


def packed(task, rows):
    features = {}
    for name in task.modalities:
        spans = [[one[name] for one in row] for row in rows]
        features[name] = padded([np.concatenate(row) for row in spans], 1)
        features[f"{name}_segmentation"] = padded(
            [[number for number, ids in enumerate(row, 1) for _ in ids] for row in spans], 1
        )
        features[f"{name}_position"] = padded(
            [[place for ids in row for place in range(len(ids))] for row in spans], 1
        )
    return features


def loss_and_gradients(model, batch):
    weights = {name: weight.value for name, weight in named_weights(model).items()}
    with tf.GradientTape() as tape:
        loss = model(batch, training=True).losses["targets"]
    gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
    return loss, tf.nest.map_structure(tf.convert_to_tensor, gradients)


@pytest.mark.parametrize("key", ["self_attention_type", "prepend_mode", "norm_type"])
def test_every_choice_is_among_the_mechanisms(key):
    assert {model_for(name).hparams.get(key) for name in MECHANISMS} == set(keys.CHOICES[key])


@each_mechanism
def test_a_target_changes_only_later_predictions(mechanism):
    model, example = model_for(mechanism), examples_for(mechanism)[1]
    place = len(example["targets"]) - 3
    other = example | {
        "targets": [*example["targets"][:place], 4, *example["targets"][place + 1 :]]
    }
    first, second = model(batch_of(model.task, [example, other])).logits
    assert_close(first[: place + 1], second[: place + 1], 1e-5)
    assert np.abs(first - second)[place + 1 :].max(axis=1).min() > 1e-3


@each_mechanism
def test_padding_and_batch_mates_change_nothing(mechanism):
    model, examples = model_for(mechanism), examples_for(mechanism)
    together = model(batch_of(model.task, examples, extra=2))
    apart = [model(batch_of(model.task, [example])) for example in examples]
    for logits, alone in zip(together.logits, apart, strict=True):
        assert_close(logits[: alone.logits.shape[1]], alone.logits[0])
    assert_close(together.losses["targets"], sum(one.losses["targets"] for one in apart), 1e-3)
    assert np.sum(together.weights) == sum(len(one["targets"]) for one in EXAMPLES)


@pytest.mark.parametrize("name", ["transformer", "transformer_encoder"])
def test_a_class_depends_on_neither_padding_nor_the_label(name):
    model = tiny_model(LABELS, model_class=registry.model(name))
    inputs = [one["inputs"] for one in EXAMPLES]
    together = model({"inputs": padded(inputs, 2), "targets": padded([[0], [1], [2]])})
    for ids, logits in zip(inputs, together.logits, strict=True):
        assert_close(logits, model({"inputs": padded([ids]), "targets": padded([[2]])}).logits[0])
    assert np.sum(together.weights) == 3
    assert np.ptp(together.logits, axis=0).max() > 1e-2


@each_mechanism
def test_every_weight_has_a_gradient_and_packing_keeps_it(mechanism):
    model, examples = model_for(mechanism), examples_for(mechanism)
    loss, gradients = loss_and_gradients(model, batch_of(model.task, examples))
    assert [name for name, one in gradients.items() if not np.abs(one).max() > 1e-5] == []

    assert model.packs_exactly == (mechanism not in INEXACTLY_PACKED)
    rows = packed(model.task, [examples[:2], examples[2:]])
    packed_loss, packed_gradients = loss_and_gradients(model, rows)
    assert (abs(packed_loss - loss) < 1e-3) == model.packs_exactly
    for name in gradients if model.packs_exactly else []:
        assert_close(packed_gradients[name], gradients[name], 1e-3, name)


@pytest.mark.parametrize("forced", [(0, 0, 0), (1, 3, 0)], ids=["free", "prefixes"])
@each_mechanism
def test_cached_decoding_equals_uncached(mechanism, forced):
    model, features = model_for(mechanism), decoding_features(mechanism, forced)
    limits = tf.constant([2, 5, 3])  # Sentences retire one by one, and the cache has to grow.
    lengths = features.get("prefix_lengths", 0 * limits)
    cached, uncached = (
        beam.beam_search(
            functools.partial(owner.decoding_step, model),
            owner.start_decoding(model, features),
            limits,
            lengths,
            beam_size=2,
            alpha=0.6,
            eos_id=1,
            best_only=False,
        )
        for owner in (type(model), Model)
    )
    np.testing.assert_array_equal(cached.ids, uncached.ids)
    assert_close(cached.scores, uncached.scores)


def test_a_tagger_reads_each_target_off_its_input():
    changes = "unidirectional_encoder=True"
    model = tiny_model(PAIRS, changes, registry.model("transformer_encoder"))
    inputs, targets = padded([[4, 5, 6, 1], [4, 5, 7, 1]]), padded([[2, 2, 2, 1], [3, 3, 3, 1]])
    first, second = model({"inputs": inputs, "targets": targets}).logits
    assert_close(first[:2], second[:2], 1e-5)
    assert np.abs(first[2] - second[2]).max() > 1e-2


@pytest.mark.parametrize("mechanism", ["plain", "language_model", "reversible"])
def test_attention_weights_are_distributions_over_what_a_query_may_see(mechanism):
    model = model_for(mechanism)
    batch = batch_of(model.task, EXAMPLES)
    found = model.attention_weights(batch)
    assert set(found) == ({"encoder", "decoder", "cross"} if "inputs" in batch else {"decoder"})
    for role, layers in found.items():
        first, second = weights = np.array(layers)  # Each is [batch, heads, queries, keys].
        assert np.abs(first - second).max() > 1e-2
        assert_close(weights.sum(axis=-1), 1.0)
        allowed = np.tri(6) if role == "decoder" else batch["inputs"].numpy()[:, None, None] != 0
        np.testing.assert_array_equal(first > 0, np.broadcast_to(allowed, first.shape))
