"""What counts as noise in a corpus, and what does not."""

import itertools
import random

import numpy as np
import pytest

from t2t.data_generators.own_files import noise

SUBJECTS = [
    ("The old man", "Der alte Mann", "那位老人"),
    ("My little sister", "Meine kleine Schwester", "我的妹妹"),
    ("A young woman", "Eine junge Frau", "一个年轻的女人"),
    ("Our neighbour", "Unser Nachbar", "我们的邻居"),
    ("The new teacher", "Der neue Lehrer", "新来的老师"),
]
ACTIONS = [
    ("is reading a book in the garden.", "liest im Garten ein Buch.", "正在花园里看书。"),
    ("goes to work by train.", "fährt mit dem Zug zur Arbeit.", "每天坐火车去上班。"),
    ("does not like cold weather.", "mag kein kaltes Wetter.", "不喜欢寒冷的天气。"),
    ("has bought a red car.", "hat ein rotes Auto gekauft.", "买了一辆红色的汽车。"),
    ("is waiting in front of the house.", "wartet vor dem Haus.", "正在房子前面等着。"),
    ("wants to learn to swim.", "möchte schwimmen lernen.", "想要学习游泳。"),
]
ENGLISH, GERMAN, CHINESE = (
    [a[n] + " " * (n < 2) + b[n] for a, b in itertools.product(SUBJECTS, ACTIONS)] for n in range(3)
)
FRENCH = "Nous avons acheté une maison près de la rivière."
SENTENCE = "We have bought a house near the river."


def profile(targets):
    return noise.Profile(list(zip(ENGLISH, targets, strict=True)))


@pytest.mark.parametrize(
    ("targets", "source", "target", "kind"),
    [
        (GERMAN, SENTENCE, "Wir haben ein Haus am Fluss gekauft.", None),
        (GERMAN, SENTENCE, SENTENCE, noise.COPY),
        (GERMAN, SENTENCE, "we have bought a house, near the river", noise.COPY),
        (GERMAN, SENTENCE, FRENCH, noise.WRONG_LANGUAGE),
        (GERMAN, FRENCH, "Wir haben ein Haus am Fluss gekauft.", noise.WRONG_LANGUAGE),
        (GERMAN, GERMAN[0], ENGLISH[0], noise.WRONG_LANGUAGE),
        (GERMAN, SENTENCE, " ".join(GERMAN[:4]), noise.LENGTH_RATIO),
        (GERMAN, f"{SENTENCE} {ENGLISH[0]}", "Wir", noise.LENGTH_RATIO),
        (GERMAN, "No.", "Auf keinen Fall.", None),
        (GERMAN, "Ursula von der Leyen", "Ursula von der Leyen", None),
        (GERMAN, "1,250 (2019): 3.5%", "1,250 (2019): 3.5%", None),
        (GERMAN, "https://example.org/a/long/path", "https://example.org/a/long/path", None),
        (GERMAN, f'He said "{FRENCH}"', f'Er sagte "{FRENCH}"', None),
        (CHINESE, SENTENCE, "我们在河边买了一座房子。", None),
        (CHINESE, "Microsoft Windows Server is here.", "Microsoft Windows Server 在这里。", None),
        (CHINESE, SENTENCE, "私たちはかわのちかくにいえをかいました。", noise.WRONG_LANGUAGE),
        (CHINESE, CHINESE[0], CHINESE[0], noise.COPY),
        (CHINESE, SENTENCE, "".join(CHINESE[:4]), noise.LENGTH_RATIO),
        (ENGLISH[::-1], SENTENCE, SENTENCE, None),
    ],
    ids=range(19),
)
def test_a_pair_is_judged_by_what_is_usual_in_its_corpus(targets, source, target, kind):
    assert profile(targets).fault(source, target) == kind


def test_a_side_of_several_languages_has_no_wrong_one():
    mixed = profile(GERMAN[:15] + CHINESE[15:])
    assert mixed.languages == ("en", None)
    assert mixed.fault(SENTENCE, FRENCH) is None


def test_summaries_may_be_much_shorter_than_their_articles():
    pairs = [(" ".join(ENGLISH[n : n + 8]), ENGLISH[n - 1]) for n in range(22)]
    summaries = noise.Profile(pairs)
    assert not any(itertools.starmap(summaries.fault, pairs))


def test_duplicates_are_found_beyond_what_memory_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(noise, "_HASHES_IN_MEMORY", 64)
    keys = list(map(str, random.Random(0).choices(range(300), k=500)))
    duplicates = noise.Duplicates(str(tmp_path))
    for key in keys:
        duplicates.add(key)
    found = sorted(np.concatenate(list(duplicates.positions())))
    assert found == [n for n, key in enumerate(keys) if keys.index(key) < n]
