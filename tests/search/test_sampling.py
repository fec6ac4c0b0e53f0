import numpy as np
import pytest
from keras import ops

from t2t.search import ensemble, sampling
from t2t.search.sampling import Sampler
from tests.search.toy import EOS, Toy, as_lists, steps_for

pytestmark = pytest.mark.jax

PROBABILITIES = np.array([0.1, 0.4, 0.05, 0.3, 0.15], "float32")


def sample(step, start, limits, **options):
    return sampling.sample(step, start, limits, max_steps=steps_for(limits), **options)


def greedy(log_probs, limit):
    ids = []
    while len(ids) < limit and EOS not in ids:
        ids.append(int(np.argmax(log_probs(ids))))
    return ids


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "kept"),
    [
        (1.0, 0, None, [0, 1, 2, 3, 4]),
        (0.5, 0, None, [0, 1, 2, 3, 4]),
        (2.0, 99, None, [0, 1, 2, 3, 4]),
        (1.0, 1, None, [1]),
        (2.0, 3, None, [1, 3, 4]),
        (1.0, 0, 0.01, [1]),
        (1.0, 0, 0.75, [1, 3, 4]),
        (0.5, 0, 0.75, [1, 3]),  # The nucleus is taken after the temperature,
        (1.0, 3, 0.75, [1, 3]),  # and after the top k.
    ],
)
def test_frequencies(temperature, top_k, top_p, kept):
    uniforms = ops.arange(2000.0) / 2000
    logits = ops.tile(ops.log(PROBABILITIES)[None] + 3, [2000, 1])
    tokens = Sampler(None, temperature, top_k, top_p).draw(logits, uniforms)
    expected = np.isin(range(5), kept) * PROBABILITIES ** (1 / temperature)
    assert set(np.asarray(tokens)) == set(kept)
    np.testing.assert_allclose(
        np.bincount(tokens, None, 5) / 2000, expected / sum(expected), 0, 1e-3
    )


def test_whole_sequences_come_as_often_as_they_are_likely():
    toy, count = Toy(3), 20_000
    sampler = Sampler(ops.array(np.random.default_rng(0).random((count, 3), "float32")), 1.0)
    found = sample(
        toy.step, toy.start([0] * count), ops.full([count], 3, "int32"), eos_id=EOS, sampler=sampler
    )
    sequences = [tuple(ids) for [ids] in as_lists(found)]
    for ids in set(sequences):
        log_prob = toy.log_prob(0, ids)
        assert sequences.count(ids) / count == pytest.approx(np.exp(log_prob), abs=0.012)
        assert float(found.scores[sequences.index(ids), 0]) == pytest.approx(log_prob, abs=1e-4)


def test_greedy_search_stops_at_eos_or_at_each_sentences_limit():
    toy, limits = Toy(6), [9, 2, 9, 1, 6, 9, 3, 7]
    found = sample(toy.step, toy.start(range(8)), ops.array(limits), eos_id=EOS)
    expected = [greedy(lambda ids, n=n: toy.log_probs(n, ids), limits[n]) for n in range(8)]
    assert as_lists(found) == [[ids] for ids in expected]
    assert {ids[-1] == EOS for ids in expected} == {True, False}


def test_an_ensemble_follows_the_mean_of_its_members_probabilities():
    toys = [Toy(6, seed) for seed in range(3)]
    step, start = ensemble.join([toy.step for toy in toys], [toy.start(range(6)) for toy in toys])
    found = sample(step, start, ops.full([6], 7, "int32"), eos_id=EOS)
    for sentence, [ids] in enumerate(as_lists(found)):

        def mean(history, sentence=sentence):
            return np.log(np.mean([np.exp(toy.log_probs(sentence, history)) for toy in toys], 0))

        assert ids == greedy(mean, 7)
        expected = sum(mean(ids[:place])[id_] for place, id_ in enumerate(ids))
        assert float(found.scores[sentence, 0]) == pytest.approx(expected, abs=1e-4)
