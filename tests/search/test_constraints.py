"""Each constraint holds for any input, beam size and batch, on a model with random weights."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from t2t import backend
from t2t.inference.engine import Request, Search
from t2t.inference.keras_engine import KerasEngine
from t2t.models.transformer.model import Transformer
from t2t.text import trees
from t2t.text.spelling import ENDS_WORD, STARTS_WORD
from tests.models.tiny import PAIRS, TEXT, VOCABULARY, tiny_model

EOS = 1
IDS = st.integers(2, VOCABULARY - 1)
LIMITS, NO_PREFIX = st.integers(1, 14), st.just([])
# JAX compiles for each size of batch.
BATCH = (
    {"min_size": 2, "max_size": 4} if backend.HAS_STATIC_SHAPES else {"min_size": 1, "max_size": 5}
)
LABELS = "<pad> <EOS> S NP VP /S /NP /VP n v .".split()
CLOSERS = (0, 0, 5, 6, 7, 0, 0, 0, *[trees.TAG_ID] * 3)
EDGES = bytes([0, STARTS_WORD, 0, 0, 0, ENDS_WORD, ENDS_WORD, STARTS_WORD, STARTS_WORD, 0, 3])
quickly = settings(max_examples=15)


@pytest.fixture(scope="module")
def engine():
    return KerasEngine([tiny_model(PAIRS)])


def searches(first, *others):
    """The first is quick and runs on both back ends. A number is a beam size."""
    return [
        pytest.param(
            Search(one, return_beams=one > 1) if isinstance(one, int) else one,
            marks=pytest.mark.jax if one is first else pytest.mark.slow,
        )
        for one in (first, *others)
    ]


def requests(limit=LIMITS, prefix=NO_PREFIX, **fields):
    def make(inputs, prefix, limit, **others):
        return Request([*inputs, EOS], prefix, limit, (limit,), len(prefix), **others)

    return st.lists(st.builds(make, st.lists(IDS, max_size=6), prefix, limit, **fields), **BATCH)


def ngrams(ids, size):
    return [tuple(ids[n : n + size]) for n in range(len(ids) - size + 1)]


@pytest.mark.parametrize("search", searches(5, 2, Search(temperature=1.5)))
@quickly
@given(asked=requests(st.integers(5, 14), st.lists(IDS, max_size=4, unique=True)))
def test_a_prefix_a_minimum_length_and_unique_ngrams_hold_together(engine, search, asked):
    search = dataclasses.replace(search, alpha=0, min_length=4, no_repeat_ngram_size=2)
    for request, found in zip(asked, engine.search(asked, search), strict=True):
        assert len(found) == search.beam_size
        for one in found:
            pairs = ngrams(request.prefix + one.ids, 2)
            assert len(set(pairs)) == len(pairs)
            assert 4 < len(one.ids) <= request.limit and EOS not in one.ids[:-1]
        # The scores are the model's own, given the prefix.
        [score] = engine.score([request], [found[0].ids])
        assert found[0].score == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize("search", searches(1, 3, Search(temperature=3.0)))
@quickly
@given(asked=requests(words=st.integers(1, 9)))
def test_a_tree_is_balanced_and_has_a_tag_for_each_word(engine, search, asked):
    asked = [dataclasses.replace(one, limit=one.limit + one.words + 2) for one in asked]
    search = dataclasses.replace(search, closers=CLOSERS)
    for request, found in zip(asked, engine.search(asked, search), strict=True):
        assert len({tuple(one.ids) for one in found}) == len(found) > 0
        for *ids, last in (one.ids for one in found):
            stack, tags = [], 0
            for place, label in enumerate(LABELS[id_] for id_ in ids):
                assert bool(stack) == (place > 0)
                if label.startswith("/"):
                    assert stack.pop() == label[1:] != LABELS[ids[place - 1]]
                elif label.isupper():
                    stack.append(label)
                else:
                    tags += label in ("n", "v", ".")
            assert (stack, tags, last) == ([], request.words, EOS) and min(ids) > EOS


def holds(ids, pattern):
    def fits(id_, wanted):
        if id_ is None:  # The start of the output.
            return wanted == -ENDS_WORD
        return id_ == wanted if wanted > 0 else EDGES[id_] & -wanted

    return any(all(map(fits, window, pattern)) for window in ngrams([None, *ids], len(pattern)))


PATTERNS = st.builds(
    lambda before, ids, after: (*[-ENDS_WORD] * before, *ids, *[-STARTS_WORD] * after),
    st.booleans(),
    st.lists(IDS, min_size=1, max_size=2),
    st.booleans(),
)


@pytest.mark.parametrize("search", searches(2, 8))
@quickly
@given(
    asked=requests(
        prefix=st.lists(IDS, max_size=2),
        deadline=st.integers(0, 9),
        terms=st.lists(PATTERNS, max_size=4).map(tuple),
    )
)
def test_each_hypothesis_holds_each_term_whatever_else_is_in_the_batch(engine, search, asked):
    asked = [dataclasses.replace(one, limit=one.limit + sum(map(len, one.terms))) for one in asked]
    search = dataclasses.replace(search, word_edges=EDGES, no_repeat_ngram_size=2)
    together = engine.search(asked, search)
    for request, found in zip(asked, together, strict=True):
        assert len({tuple(one.ids) for one in found}) == len(found) > 0
        assert all(holds(request.prefix + one.ids, term) for one in found for term in request.terms)
    [alone, _] = engine.search([asked[0]] * 2, search)
    assert [one.ids for one in alone] == [one.ids for one in together[0]]


def test_a_penalty_and_a_ban_count_the_prompt():
    engine, prompts = KerasEngine([tiny_model(TEXT)]), [[4, 5, 6, 4], [7], [2, 2, 3]]
    search = Search(repetition_penalty=1.7, no_repeat_ngram_size=2, stop_at_eos=False)
    found = engine.search([Request([], one, 8) for one in prompts], search)
    for prompt, [one] in zip(prompts, found, strict=True):
        ids = [*prompt, *one.ids]
        logits = np.array(engine.models[0]({"targets": np.array([ids])}).logits[0])
        for place, row in list(enumerate(logits))[len(prompt) :]:
            used = np.isin(range(VOCABULARY), ids[:place])
            row = np.where(used, np.where(row < 0, row * 1.7, row / 1.7), row)
            row[[b for a, b in ngrams(ids[:place], 2) if a == ids[place - 1]]] = -np.inf
            assert ids[place] == row.argmax()


class WithoutPrefill(Transformer):
    reads_prefix = False

    def start_decoding(self, features):
        assert "prefix" not in features
        return super().start_decoding(features)


@pytest.mark.slow
def test_a_prompt_that_is_forced_gives_what_one_that_is_read_does(engine):
    other = KerasEngine([tiny_model(PAIRS, "", WithoutPrefill)])
    asked = [Request([4, 5, 1], prompt, 6) for prompt in ([4, 5, EOS, 0], [], [7])]
    for ours, theirs in zip(
        *(one.search(asked, Search(3)) for one in (other, engine)), strict=True
    ):
        assert ours[0].ids == theirs[0].ids
        assert ours[0].score == pytest.approx(theirs[0].score, abs=1e-4)
    np.testing.assert_allclose(other.next_log_probs(asked), engine.next_log_probs(asked), atol=1e-4)
