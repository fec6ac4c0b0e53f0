import itertools

import numpy as np
import pytest
from keras import ops

from t2t import backend
from t2t.search import beam, sampling
from tests.search.toy import EOS, RecurrentToy, Toy, as_lists, steps_for

pytestmark = pytest.mark.jax

LIMITS = [4, 2, 9, 1, 6, 9, 3, 7]


def search(toy, limits, sentences=None, prefix=0, alpha=0.6, eos_id=EOS, **options):
    options["max_steps"] = options.get("max_steps") or steps_for(limits)
    start, limits = toy.start(sentences or range(len(limits))), ops.array(limits)
    prefixes = 0 * limits + prefix
    return beam.beam_search(
        toy.step, start, limits, prefixes, alpha=alpha, eos_id=eos_id, **options
    )


def score(toy, sentence, ids, alpha=0.6, prefix=0):
    return toy.log_prob(sentence, ids) / ((5 + prefix + len(ids)) / 6) ** alpha


@pytest.mark.parametrize("best_only", [True, False])
@pytest.mark.parametrize(("alpha", "prefix"), [(0.0, 0), (0.6, 0), (3.0, 0), (3.0, 4)])
def test_a_wide_beam_equals_exhaustive_search(alpha, prefix, best_only):
    toy, limits = Toy(3), [4, 2, 5, 1, 5, 3, 5, 5]
    found = search(toy, limits, prefix=prefix, alpha=alpha, beam_size=32, best_only=best_only)
    for sentence, limit in enumerate(limits):
        ended = [[*ids, EOS] for n in range(limit) for ids in itertools.product([0, 2], repeat=n)]
        ranked = sorted((-score(toy, sentence, ids, alpha, prefix), ids) for ids in ended)
        ranked = ranked[:1] if best_only else ranked
        assert as_lists(found)[sentence][: len(ranked)] == [ids for _, ids in ranked]
        scores = found.scores[sentence, : len(ranked)]
        np.testing.assert_allclose(-scores, [cost for cost, _ in ranked], atol=1e-4)


def test_a_sentence_does_not_depend_on_its_batch_or_on_stopping_early():
    toy = Toy(12)
    together = as_lists(search(toy, LIMITS, beam_size=3, best_only=False))
    assert as_lists(search(toy, LIMITS, beam_size=3)) == [found[:1] for found in together]
    for sentence, limit in enumerate(LIMITS):
        alone = search(toy, [limit], [sentence], beam_size=3, best_only=False)
        assert as_lists(alone) == [together[sentence]]


def test_hypotheses_are_distinct_and_carry_their_own_scores():
    toy = Toy(12)
    found = search(toy, LIMITS, beam_size=3, best_only=False)
    for sentence, hypotheses in enumerate(as_lists(found)):
        assert len(set(map(tuple, hypotheses))) == 3
        assert all(ids[-1] == EOS or len(ids) == LIMITS[sentence] for ids in hypotheses)
        expected = [score(toy, sentence, ids) for ids in hypotheses]
        np.testing.assert_allclose(found.scores[sentence], expected, atol=1e-4)


def test_without_an_eos_a_beam_of_one_is_greedy():
    toy = Toy(12)
    start, limits = toy.start(range(8)), ops.array(LIMITS)
    greedy = sampling.sample(toy.step, start, limits, eos_id=None, max_steps=steps_for(LIMITS))
    assert as_lists(search(toy, LIMITS, beam_size=1, eos_id=-1)) == as_lists(greedy)


def test_graphs_and_fixed_shapes_under_xla_give_the_same():
    toy = Toy(12)

    def both(max_steps=None):
        start, limits = toy.start(range(8)), ops.array(LIMITS)
        return (
            search(toy, LIMITS, beam_size=3, best_only=False, max_steps=max_steps),
            sampling.sample(
                toy.step, start, limits, eos_id=EOS, max_steps=max_steps or steps_for(LIMITS)
            ),
        )

    expected = both()
    traced = backend.function(both)()
    compiled = backend.function(lambda: both(12), xla=True)()
    for found, wanted in zip([*traced, *compiled], expected * 2, strict=True):
        assert as_lists(found) == as_lists(wanted)
        np.testing.assert_allclose(found.scores, wanted.scores, atol=1e-4)


def test_a_sentence_that_needs_more_steps_has_length_zero_and_leaves_the_others_alone():
    toy = Toy(12)
    expected = as_lists(search(toy, LIMITS, beam_size=3))
    found = as_lists(search(toy, LIMITS, beam_size=3, max_steps=3))
    assert [[]] in found
    for limit, short, whole in zip(LIMITS, found, expected, strict=True):
        assert short == whole or (short == [[]] and limit > 3)


@pytest.mark.parametrize("max_steps", [None, 16])
def test_a_state_without_slots_follows_its_beam(max_steps):
    options = {"beam_size": 3, "best_only": False, "max_steps": max_steps}
    found = backend.function(lambda: search(RecurrentToy(12), LIMITS, **options))()
    assert as_lists(found) == as_lists(search(Toy(12), LIMITS, **options))
