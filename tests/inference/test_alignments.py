import collections
import gzip

import numpy as np
import pytest

import t2t
from t2t.compat.usr_dir import import_usr_dir
from t2t.errors import UserError
from t2t.inference.alignments import choose_layer, link_words, pharaoh, words_of_tokens
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.token_encoder import TokenTextEncoder

SUBWORDS = SubwordTextEncoder.build_from_generator(["the dog runs, the dogs run"] * 9, 50)


@pytest.mark.parametrize("encoder", [SUBWORDS, ByteTextEncoder()])
def test_the_tokens_of_each_word_spell_it(encoder):
    text = "the dogs 狗 rün a_b\\c"
    ids = np.array(encoder.encode(text))
    member = words_of_tokens(encoder, ids.tolist())
    assert [encoder.decode(ids[column > 0].tolist()) for column in member.T] == text.split()


def test_a_token_may_span_words_and_a_word_list_may_read_backwards():
    ids = SUBWORDS.encode_without_tokenizing("dog run")
    assert words_of_tokens(SUBWORDS, ids).any(axis=0).tolist() == [True, True]
    backwards = TokenTextEncoder(None, reverse=True, vocab_list=["a", "b"])
    assert words_of_tokens(backwards, backwards.encode("a b")).tolist() == [[0, 1], [1, 0]]
    assert words_of_tokens(SUBWORDS, []).shape == (0, 0)


def test_subwords_pool_their_weight_and_eos_takes_no_link():
    source, target = np.array([[1, 0], [0, 1], [0, 1]]), np.eye(2)
    weights = np.array([[[0.2, 0.15, 0.15, 0.5], [0.3, 0.1, 0, 0.6], [0, 0, 0, 1]]])
    assert pharaoh(link_words(weights, source, target)) == "0-1 1-0"
    assert [choose_layer(range(1, count + 1), 0) for count in (1, 2, 6)] == [1, 2, 4]


def test_a_model_that_reverses_words_aligns_them_in_reverse(toy, toy_run):
    model, sources = t2t.load(toy_run), toy.sources[:40]
    found = model.align(sources, map(toy.answer, sources))
    right = [i + j == len(links) - 1 for links in found for i, j in links]
    assert np.mean(right) > 0.9
    assert found == model.align(sources, map(toy.answer, sources), batch_size=1)
    assert model.align(["", "red"], ["red", ""]) == [[], []]
    with pytest.raises(UserError, match=r"model\.align"):
        model.decode(sources, return_alignments=True)


@pytest.mark.slow
@pytest.mark.usefixtures("forget_usr_dirs")
def test_links_agree_with_a_dictionary_on_real_captions(shared):
    """The figures of docs/decoding.md. `pytest -s` prints them."""

    def lines(name):
        return (
            gzip.decompress((shared / f"data/multi30k/{name}.gz").read_bytes())
            .decode()
            .splitlines()
        )

    def words(line):
        return [word.lower().strip('.,!?"') for word in line.split()]

    pairs, english, german = (collections.Counter() for _ in range(3))
    for source, target in zip(lines("train.en"), lines("train.de"), strict=True):
        left, right = set(words(source)), set(words(target))
        english.update(left)
        german.update(right)
        pairs.update((a, b) for a in left for b in right)
    # Pairs of words whose Dice coefficient is at least a half.
    known = {(a, b) for (a, b), n in pairs.items() if n >= 3 and 4 * n >= english[a] + german[b]}
    sources, targets, sure, diagonal = lines("val.en"), lines("val.de"), [], []
    for left, right in zip(map(words, sources), map(words, targets), strict=True):
        links = [(i, j) for i, a in enumerate(left) for j, b in enumerate(right) if (a, b) in known]
        sure.append({(i, j) for i, j in links if sum(i == k or j == n for k, n in links) == 1})
        diagonal.append(
            [(round(j * (len(left) - 1) / (len(right) - 1)), j) for j in range(len(right))]
        )

    def recall(found):
        return sum(len(a & set(b)) for a, b in zip(sure, found, strict=True)) / sum(map(len, sure))

    import_usr_dir(shared / "reference/usr_dir")
    model = t2t.load(shared / "reference/trained", data_dir=shared / "reference/data/captions")
    default, first = (recall(model.align(sources, targets, alignment_layer=n)) for n in (0, 1))
    print(f"{sum(map(len, sure))} pairs: {default=:.3f} {first=:.3f} {recall(diagonal)=:.3f}")
    assert default > 0.85 > first > recall(diagonal)
