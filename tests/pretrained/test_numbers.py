"""Each type of model gives the tokens, logits and outputs of `transformers`, in each engine."""

import numpy as np
import pytest
from keras import ops

from t2t import backend, loading
from t2t.checkpoints import restore
from t2t.checkpoints.run_folder import Names
from t2t.inference.engine import Request, Search
from t2t.layers.tables import distance_buckets
from t2t.models.weights import named_weights
from t2t.text.text_encoder import EOS_ID
from t2t.training.train_step import compute_gradients
from tests.pretrained import tiny
from tests.pretrained.tiny import NAMES, SOURCES, TARGETS, expected

FORMS = ["flan_t5", "bart", "gpt2"]  # Between them, they take each path of the shared model.


def as_ids(name, key):
    encoder = tiny.load(name, "ctranslate2").experiment.encoders["targets"]
    return [list(map(encoder.id_of_row, rows)) for rows in expected(name, key)]


def requests(name, limit=8):
    if name == "gpt2":
        return [Request([], ids, limit) for ids in as_ids(name, "inputs")]
    return [Request(ids, [], limit) for ids in as_ids(name, "inputs")]


def padded(rows):
    return np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows], "int32")


@pytest.mark.parametrize("name", NAMES)
def test_texts_get_the_same_tokens(name):
    encoders = tiny.load(name, "ctranslate2").experiment.encoders
    if name != "gpt2":
        assert [[*encoders["inputs"].encode(one), EOS_ID] for one in SOURCES] == as_ids(
            name, "inputs"
        )
    texts, ids = SOURCES if name == "gpt2" else TARGETS, as_ids(name, "targets")
    assert [[*encoders["targets"].encode(one), EOS_ID] for one in texts] == ids
    assert list(map(encoders["targets"].decode, ids)) == expected(name, "text")


@pytest.mark.jax
@pytest.mark.parametrize("name", NAMES)
def test_the_logits_are_the_same(name):
    loaded, targets = tiny.load(name), as_ids(name, "targets")
    [model], encoder = loaded.engine.models, loaded.experiment.encoders["targets"]
    features = {side: padded(as_ids(name, side)) for side in loaded.experiment.task.modalities}
    logits = loaded.engine.run("logits", lambda batch: model(batch).logits, features)
    columns = list(map(encoder.id_of_row, range(encoder.tokenizer.size)))
    for found, ids, wanted in zip(logits, targets, expected(name, "logits"), strict=True):
        np.testing.assert_allclose(found[: len(ids)][-12:, columns], wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        *((name, "ctranslate2") for name in NAMES),
        *(pytest.param(name, None, marks=pytest.mark.jax) for name in FORMS),
        *(pytest.param(name, None, marks=pytest.mark.full) for name in NAMES if name not in FORMS),
    ],
)
def test_greedy_outputs_and_scores_are_the_same(name, engine):
    model = tiny.load(name, engine)
    found = model.engine.search(requests(name), Search())
    assert [one.ids for [one] in found] == as_ids(name, "greedy")
    scores = model.score(SOURCES) if name == "gpt2" else model.score(SOURCES, TARGETS)
    np.testing.assert_allclose(scores, expected(name, "log_prob"), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("engine", [None, "ctranslate2"])
@pytest.mark.parametrize("name", FORMS)
def test_a_beam_after_prefixes_of_any_length_scores_as_without_a_cache(name, engine):
    model, prefixes = tiny.load(name, engine), [[7], [9, 8, 7], [5, 6] * (name == "gpt2")]
    asked = [
        Request(one.inputs, prefix, 5) for one, prefix in zip(requests(name), prefixes, strict=True)
    ]
    found = [best for best, *_ in model.engine.search(asked, Search(beam_size=2, alpha=0))]
    uncached = model.engine.score(asked, [one.ids for one in found])
    np.testing.assert_allclose([one.score for one in found], uncached, atol=1e-4)


@pytest.mark.parametrize("engine", [None, "ctranslate2"])
def test_a_free_sample_of_gpt2_scores_as_its_text_does(engine):
    model, asked = tiny.load("gpt2", engine), [Request([], [], 6, (seed,)) for seed in range(3)]
    found = [one for [one] in model.engine.search(asked, Search(temperature=1.0))]
    uncached = model.engine.score(asked, [one.ids for one in found])
    np.testing.assert_allclose([one.score for one in found], uncached, atol=1e-4)


@pytest.mark.parametrize("name", ["flan_t5", "marian", "gpt2"])
def test_packed_examples_have_the_losses_of_separate_ones(name):
    [model] = tiny.load(name).engine.models
    sides = {side: as_ids(name, side)[:2] for side in model.task.modalities}
    packed = {}
    for side, (first, second) in sides.items():
        packed[side] = [*first, *second, 0]
        packed[f"{side}_segmentation"] = [1] * len(first) + [2] * len(second) + [0]
        packed[f"{side}_position"] = [*range(len(first)), *range(len(second)), 0]
    output = model({key: ops.array([row], "int32") for key, row in packed.items()})
    assert model.packs_exactly
    assert float(output.losses["targets"]) == pytest.approx(
        -sum(expected(name, "log_prob")[:2]), 1e-5
    )


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_buckets_of_the_published_t5_have_the_same_edges(is_causal):
    wanted = tiny.EXPECTED[f"buckets/{is_causal}"]
    np.testing.assert_array_equal(distance_buckets(32, 128, is_causal), wanted)


@pytest.mark.slow
@pytest.mark.jax
@pytest.mark.parametrize("adapters", ["", "lora_rank=2,"])
def test_recomputed_layers_give_the_same_gradients_and_bfloat16_the_same_loss(adapters):
    batch = {side: padded(as_ids("t5", side)[:2]) for side in ("inputs", "targets")}

    def gradients(hparams):
        names = Names(hparams=f"{adapters}{hparams}layer_prepostprocess_dropout=0")
        run, _ = loading.find_member(str(tiny.FIXTURES / "t5"), names)
        backend.set_random_seed(1)
        restore.warm_start(run, model := run.build_model(), str(tiny.FIXTURES / "t5"))
        trained = {
            k: backend.variable_of(v) for k, v in named_weights(model).items() if v.trainable
        }
        compute = backend.function(lambda batch: compute_gradients(model, trained, batch), [model])
        return backend.to_numpy(compute(batch))

    plain, (loss, *_) = gradients("")
    assert all(np.any(one) != name.endswith("lora/down") for name, one in plain.items())
    for name, found in gradients("recompute_layers=True,")[0].items():
        assert np.linalg.norm(found - plain[name]) <= 1e-4 * np.linalg.norm(plain[name]), name
    # Random weights make T5's unscaled attention so sharp that rounding changes its gradients.
    assert gradients("activation_dtype=bfloat16,")[1][0] == pytest.approx(loss, rel=0.02)
