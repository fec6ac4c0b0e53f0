"""The LSTMs and the universal and evolved Transformers learn, and decode from their caches."""

import numpy as np
import pytest
from keras import ops

from t2t import backend, registry, settings
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models import family
from t2t.search import beam
from tests.models.running import run, training_gradients
from tests.models.tiny import LABELS, PAIRS, TEXT, assert_close, padded, train_step
from tests.search.toy import steps_for

pytestmark = pytest.mark.jax

UT, ET = "universal_transformer", "evolved_transformer"
BIDIRECTIONAL = "lstm_seq2seq_attention_bidirectional_encoder"
SIZES = {
    "act_max_steps": 2, "attention_layer_size": 6, "filter_size": 12, "hidden_size": 8,
    "num_decoder_layers": 1, "num_encoder_layers": 1, "num_heads": 2, "num_mixedin_layers": 1,
    "num_rec_steps": 2,
}  # fmt: skip
# The model, the hparams set, changes to it, and the task.
MECHANISMS = {
    "lstm": ("lstm_seq2seq", "lstm_seq2seq", "", TEXT),
    "lstm_areas": (
        BIDIRECTIONAL,
        "lstm_area_attention_base",
        "attention_mechanism=bahdanau",
        PAIRS,
    ),
    "universal": (
        UT,
        "adaptive_universal_transformer_global_base",
        "add_sru=True,transformer_ffn_type=sepconv,position_start_index=step",
        PAIRS,
    ),
    "evolved": (ET, "evolved_transformer_base", "", PAIRS),
}
RARER_MECHANISMS = {
    "lstm_luong": ("lstm_seq2seq_attention", "lstm_luong_attention", "num_heads=1", PAIRS),
    "universal_mixed": (
        UT,
        "universal_transformer_gru_base",
        "mix_with_transformer=before_ut+after_ut,position_start_index=random,hard_attention_k=3",
        TEXT,
    ),
    "universal_skip": (
        UT,
        "universal_transformer_small_dropconnect",
        "recurrence_type=skip,couple_carry_transform_gates=False,recompute_layers=True",
        TEXT,
    ),
    "evolved_alone": (ET, "evolved_transformer_base", "recompute_layers=True", TEXT),
}
each_mechanism = pytest.mark.parametrize(
    "mechanism",
    [
        *(pytest.param(one, id=name) for name, one in MECHANISMS.items()),
        *(pytest.param(one, id=n, marks=pytest.mark.full) for n, one in RARER_MECHANISMS.items()),
    ],
)
STEPS = 200
INPUTS = [[5, 3, 9, 2, 1], [7, 1], [8, 4, 1]]


def build(name, hparams_set, changes, task, seed=0):
    hparams = settings.with_optional_keys(registry.hparams(hparams_set))
    hparams.override_from_dict({key: size for key, size in SIZES.items() if key in hparams})
    rules.check_hparams(hparams.parse(changes), family.of(name))
    backend.set_random_seed(seed)
    model = registry.model(name)(hparams, task)
    model.create_weights()
    return model


def log_probs(model, batch):
    def compute(batch):
        logits = model(batch).logits
        return -model.modalities["targets"].negative_log_likelihood(logits, batch["targets"])

    return run(model, compute, batch)


@each_mechanism
def test_a_search_with_the_cache_scores_as_the_whole_model_does(mechanism):
    """The second pass has more padding and sees all targets at once, so neither may matter."""
    model, limits = build(*mechanism), np.array([2, 3, 3], "int32")

    def search(features):
        start = model.start_decoding(features)
        options = {"beam_size": 2, "alpha": 0.0, "eos_id": -1, "max_steps": steps_for(limits)}
        ends = ops.array(limits)
        return beam.beam_search(
            model.decoding_step, start, ends, 0 * ends, best_only=False, **options
        )

    features = {"inputs": padded(INPUTS)} if model.task.has_inputs else {"rows": limits}
    ids, lengths, scores = run(model, search, features)
    batch = {"targets": ids.reshape(6, -1), "inputs": np.repeat(padded(INPUTS, 3), 2, axis=0)}
    found = log_probs(model, {name: batch[name] for name in model.task.modalities})
    sums = [row[:length].sum() for row, length in zip(found, lengths.ravel(), strict=True)]
    np.testing.assert_array_equal(lengths.T, [limits] * 2)
    assert_close(scores.ravel(), sums)


@each_mechanism
def test_training_reaches_every_weight(mechanism):
    model = build(*mechanism)
    _, gradients = training_gradients(model, dict.fromkeys(model.task.modalities, padded(INPUTS)))
    assert [name for name, one in gradients.items() if not 0 < np.abs(one).max() < np.inf] == []


@pytest.mark.full
@pytest.mark.parametrize("name", MECHANISMS)
def test_16_bits_give_nearly_the_same_probabilities(name):
    model_name, hparams_set, changes, task = MECHANISMS[name]
    batch = dict.fromkeys(task.modalities, padded(INPUTS))
    exact = build(*MECHANISMS[name])
    rounded = build(model_name, hparams_set, f"activation_dtype=float16,{changes}", task)
    assert 0 < np.abs(log_probs(rounded, batch) - log_probs(exact, batch)).max() < 0.05


def examples(task, random):
    """Two symbols, to be reversed or to be labelled by the first of them."""
    symbols = random.integers(2, 6, (32, 2), dtype="int32")
    ends = np.ones((32, 1), "int32")
    targets = symbols[:, :1] % 3 if task is LABELS else np.hstack([symbols[:, ::-1], ends])
    return {"inputs": np.hstack([symbols, ends]), "targets": targets}


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "hparams_set"),
    [
        ("lstm_seq2seq", "lstm_seq2seq"),
        ("lstm_seq2seq_attention", "lstm_attention"),
        ("lstm_seq2seq_bidirectional_encoder", "lstm_seq2seq"),
        (BIDIRECTIONAL, "lstm_luong_attention"),
        ("lstm_encoder", "lstm_seq2seq"),
        (UT, "adaptive_universal_transformer_tiny"),
        (f"{UT}_encoder", "universal_transformer_tiny"),
        (ET, "evolved_transformer_base"),
    ],
)
def test_it_learns_the_order_of_symbols(name, hparams_set):
    task = LABELS if name in ("lstm_encoder", f"{UT}_encoder") else PAIRS
    rates = [
        f"{key}=0" for key in registry.hparams(hparams_set).values() if key.endswith("dropout")
    ]
    changes = ",".join(
        [*rates, "label_smoothing=0,hidden_size=16,num_hidden_layers=1,clip_grad_norm=1"]
    )
    model = build(name, hparams_set, changes, task)
    train, random = train_step(model, task.modalities), np.random.default_rng(0)
    for step in range(STEPS):
        train([examples(task, random)], step, 0.02 * min(step / 10, 1 - step / STEPS))
    likelihoods = np.exp(log_probs(model, examples(task, random)).sum(axis=1))
    assert np.mean(likelihoods > 0.5) > 0.9


def test_halting_at_once_costs_one_step_and_a_remainder_in_each_stack():
    model = build(UT, "adaptive_universal_transformer_tiny", "act_halting_bias_init=30", PAIRS)
    output = run(
        model, lambda batch: model(batch)[1:3], dict.fromkeys(PAIRS.modalities, padded(INPUTS))
    )
    assert_close(output[1]["act_loss"] / output[0].sum(), 0.01 * 2 * (1 + 1), 1e-6)


def test_an_lstm_tagger_has_read_the_token_that_it_tags():
    model = build("lstm_encoder", "lstm_seq2seq", "", PAIRS)
    inputs = padded([[4, 5, 6, 1], [7, 5, 6, 1]])
    first, second = log_probs(model, {"inputs": inputs, "targets": padded([[2, 3, 4, 1]] * 2)})
    assert abs(first[0] - second[0]) > 1e-4
    assert_close(first[1:], second[1:], 1e-6)


@pytest.mark.parametrize("name", ["lstm_areas", "evolved"])
def test_attention_to_the_input_is_a_distribution_over_its_tokens(name):
    model = build(*MECHANISMS[name])
    batch = dict.fromkeys(PAIRS.modalities, padded(INPUTS))
    found = {
        role: np.stack(one) for role, one in run(model, model.attention_weights, batch).items()
    }
    assert_close(found["cross"].sum(axis=-1), 1.0)
    is_token = np.asarray(batch["inputs"] != 0)[:, None, None]
    np.testing.assert_array_equal(*np.broadcast_arrays(found["cross"] > 0, is_token))


@pytest.mark.parametrize(
    ("name", "hparams_set", "changes", "message"),
    [
        ("lstm_seq2seq_attention", "lstm_attention", "", "needs a problem with inputs"),
        ("lstm_encoder", "lstm_seq2seq", "", "needs a problem with inputs"),
        ("lstm_seq2seq", "lstm_attention", "max_area_width=2", "needs area_key_mode"),
        (
            "lstm_seq2seq_bidirectional_encoder",
            "lstm_seq2seq",
            "shared_embedding_and_softmax_weights=True",
            "gives 16 values",
        ),
        (UT, "transformer_tiny", "", "such as universal_transformer_"),
        (UT, "universal_transformer_tiny", "pos=emb", "add_position_timing_signal=False"),
        (UT, "universal_transformer_tiny", "mix_with_transformer=both", "must be before_ut"),
        (UT, "universal_transformer_position_step_timing_tiny", "", "needs a problem with inputs"),
        (ET, "evolved_transformer_tiny", "hidden_size=6", "4 heads, which must divide"),
    ],
)
def test_what_does_not_fit_is_refused(name, hparams_set, changes, message):
    with pytest.raises(UserError, match=message):
        build(name, hparams_set, changes, TEXT)


def test_every_set_passes_its_familys_checks():
    families = [family.of(name) for name in ("lstm_seq2seq", UT, ET)]
    for one in families:
        assert len(one.hparams_sets()) > 5
        for name in one.hparams_sets():
            rules.check_hparams(registry.hparams(name), one)
