"""Each mechanism gives the original's logits, losses and searches from the original's weights."""

import numpy as np
import pytest
from keras import ops

from t2t import backend
from t2t.search import beam, sampling
from tests.models.tiny import assert_close, padded
from tests.oracle import recorded
from tests.search.toy import steps_for

CASES = [f"models/{name}" for name in recorded.names("models")]


def cases_with(key):
    return [case for case in CASES if key in recorded.expected(case)]


def mean_loss(output):
    return float(output.losses["targets"] / ops.sum(output.weights))


def start_on(model, search):
    """Starts on all the sources at once, which the original decoded one by one."""
    sources = [row["source"] for row in search["rows"]]
    lengths = ops.array([len(source) for source in sources])
    if model.task.has_inputs:
        start = model.start_decoding({"inputs": padded(sources)})
        return start, lengths + search["extra_length"], 0 * lengths
    start = model.start_decoding({"prefix": padded(sources), "prefix_lengths": lengths})
    return start, 0 * lengths + search["extra_length"], lengths


def run(method, model, search, choose_arguments, **options):
    steps = steps_for([len(row["source"]) + search["extra_length"] for row in search["rows"]])

    def compute():
        arguments = choose_arguments(*start_on(model, search))
        return method(model.decoding_step, *arguments, eos_id=1, max_steps=steps, **options)

    # JAX would compile each operation on its own, which takes longer than all at once.
    compiled = backend.function(compute, [model]) if backend.HAS_STATIC_SHAPES else compute
    return backend.to_numpy(compiled())


def through_eos(ids):
    return ids[: ids.index(1) + 1] if 1 in ids else ids


@pytest.mark.parametrize("case", CASES)
def test_logits_and_losses(case):
    model, expected = recorded.restored_model(case), recorded.expected(case)
    batch = recorded.features(expected["batch"])
    output = model(batch, training=True)

    for logits, unpadded in zip(output.logits, expected["logits"], strict=True):
        assert_close(logits[: len(unpadded)], unpadded)
    assert_close(mean_loss(output), expected["training_loss"], 2e-5)
    if "eval_loss" in expected:
        assert_close(mean_loss(model(batch)), expected["eval_loss"], 2e-5)


@pytest.mark.parametrize("case", cases_with("greedy"))
def test_greedy_search(case):
    model, search = recorded.restored_model(case), recorded.expected(case)["greedy"]
    found = run(sampling.sample, model, search, lambda start, limits, _: (start, limits))
    for row, [ids], [length], score in zip(search["rows"], *found, strict=True):
        assert ids[:length].tolist() == through_eos(row["ids"][0])
        if "scores" in row:  # The original's uncached search has none.
            assert_close(score, row["scores"])


@pytest.mark.parametrize("case", cases_with("beam"))
def test_beam_search(case):
    model, search = recorded.restored_model(case), recorded.expected(case)["beam"]
    options = {"beam_size": search["beam_size"], "alpha": 0.6, "best_only": False}
    found = run(beam.beam_search, model, search, lambda *arguments: arguments, **options)
    for row, ids, lengths, scores in zip(search["rows"], *found, strict=True):
        # The original fills a short list of ended hypotheses with leftovers at -1e7 or below.
        for rank in np.flatnonzero(np.array(row["scores"]) > -1e6):
            wanted = through_eos(row["ids"][rank])
            assert ids[rank, : lengths[rank]].tolist() == wanted
            if wanted[-1] == 1:  # If none ended, the original left out the length penalty.
                assert_close(scores[rank], row["scores"][rank])


def test_the_recorded_beams_hold_ended_and_cut_hypotheses():
    rows = [row for case in cases_with("beam") for row in recorded.expected(case)["beam"]["rows"]]
    ended = [1 in row["ids"][0] for row in rows]
    assert 5 <= sum(ended) < len(ended)
