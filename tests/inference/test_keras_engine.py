"""The engine pads, retries and compiles. None of that may show in its results."""

import numpy as np
import pytest

from t2t import backend
from t2t.inference.engine import Request, Search
from t2t.inference.keras_engine import KerasEngine
from t2t.inference.padding import Padding, Shape
from t2t.models.model import Model
from t2t.models.transformer.model import Transformer
from t2t.models.weights import named_weights
from tests.models.tiny import PAIRS, tiny_model

pytestmark = pytest.mark.jax

REQUESTS = [
    Request([4, 5, 6, 1], [], 5, (1,)),
    Request([7, 1], [3, 2, 8], 40, (2,)),
    Request([2, 9, 9, 3, 5, 1], [6], 35, (3,)),
]


class Uncached(Transformer):
    start_decoding, decoding_step = Model.start_decoding, Model.decoding_step


def never_ending(model):
    """Makes EOS unlikely, so that outputs outgrow the first cache."""
    weights = named_weights(model)
    [table] = (one for name, one in weights.items() if name.endswith("embedding/table"))
    offset = weights["decoder/final/norm/bias"]
    offset.assign(np.asarray(offset) + 3)
    table.assign(np.where(np.arange(len(np.asarray(table)))[:, None] == 1, -1.0, np.asarray(table)))
    return model


@pytest.fixture(scope="module")
def model():
    return never_ending(tiny_model(PAIRS))


@pytest.mark.slow
@pytest.mark.parametrize("search", [Search(2, alpha=0, return_beams=True), Search(temperature=2.0)])
def test_outputs_that_outgrow_the_cache_reach_their_limit_with_their_scores(model, search):
    # A member without a cache fills no slots with the prefix, unlike the other.
    engine = KerasEngine([model, never_ending(tiny_model(PAIRS, "", Uncached))], use_xla=True)
    found = engine.search(REQUESTS, search)
    assert [len(one[0].ids) for one in found] == [one.limit for one in REQUESTS]
    for rank in range(search.beam_size):
        scores = engine.score(REQUESTS, [one[rank].ids for one in found])
        assert [one[rank].score for one in found] == pytest.approx(scores, abs=1e-3)
    if not backend.HAS_STATIC_SHAPES:
        unpadded = KerasEngine(engine.models).search(REQUESTS, search)
        assert [one[0].ids for one in found] == [one[0].ids for one in unpadded]


def test_it_reads_the_current_weights():
    model = tiny_model(PAIRS)
    engine = KerasEngine([model])
    assert engine.next_log_probs(REQUESTS).std() > 0.1
    for weight in named_weights(model).values():
        weight.assign(np.zeros(weight.shape, "float32"))
    np.testing.assert_allclose(engine.next_log_probs(REQUESTS), np.full((3, 11), -np.log(11)), 1e-5)


def test_a_search_keeps_a_cache_of_16_bits():
    engine = KerasEngine([tiny_model(PAIRS, "activation_dtype=bfloat16")])
    found = [one for [one] in engine.search(REQUESTS, Search(2, alpha=0))]
    scores = engine.score(REQUESTS, [one.ids for one in found])
    assert [one.score for one in found] == pytest.approx(scores, rel=0.03, abs=0.05)


def requests_of(count, length, limit=None):
    return [Request([2] * length, [], limit or length + 100)] * count


def test_an_accelerator_has_one_shape_for_full_batches_of_sentences():
    padding = Padding(is_accelerated=True)
    shapes = {
        padding.for_search(requests_of(count, length), Search(4))
        for count in (257, 500, 512)
        for length in (3, 30, 64)
    }
    assert shapes == {Shape(512, 64, 96)}


@pytest.mark.parametrize("is_accelerated", [False, True])
def test_retries_reach_any_limit_within_a_bounded_cache(is_accelerated):
    padding, requests = Padding(is_accelerated), requests_of(60, 20, 5000)
    shapes = [padding.for_search(requests, Search(4))]
    while shapes[-1].steps < 5000 and len(shapes) < 9:
        shapes.append(padding.for_search(requests, Search(4), shapes[-1]))
    assert len(shapes) <= 5
    assert all(
        one.rows == 1 or 4 * one.rows * one.steps <= 96 * padding.rows_per_batch for one in shapes
    )
