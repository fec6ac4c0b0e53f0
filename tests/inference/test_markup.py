"""Tags, placeholders and addresses, around a translator that is a plain function."""

import collections
import random
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t import settings
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.lengths import Lengths
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.inference import marked_texts, purpose
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.hypotheses import Hypothesis
from t2t.inference.soft_links import SoftLinks
from t2t.text import markup
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.spelling import WORD

SIDES = ("inputs", "targets")
HPARAMS, OPTIONS = settings.build_hparams("transformer_tiny", ""), decode_hparams()


def run_of(problem="parallel_text", targets=9, multi_sentence=0.0, **others):
    task = Task(dict.fromkeys(SIDES, "symbol"), dict.fromkeys(SIDES, 258))
    encoders = dict.fromkeys(SIDES, ByteTextEncoder())
    lengths = Lengths(9, targets, 0, multi_sentence, **others)
    return Experiment("", problem, "transformer", None, HPARAMS, None, task, encoders, lengths)


def backwards(text):
    return [" ".join(WORD.findall(text.upper())[::-1])]


def translate(
    text,
    model=backwards,
    attend=lambda *size: np.eye(*size)[::-1],
    run=None,
    options=OPTIONS,
    prefix="",
):
    def decode(texts, prefixes, lines):
        return [[Hypothesis(one, -1.0) for one in model(text)] for text in texts]

    def link(source, target):
        weights = attend(len(WORD.findall(target)), len(WORD.findall(source)))
        return SoftLinks(source, target, [(slice(0, None), slice(0, None), weights)])

    aligner = SimpleNamespace(
        soft_links=lambda sources, targets, *_: list(map(link, sources, targets))
    )
    [found] = marked_texts.decode(
        [text], [prefix], options, run or run_of(), decode, lambda: aligner
    )
    return [one.text for one in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <b>b c</b> d e", "E D <b>C B</b> A"),
        ('<a href="x">a <i>b</i></a> c', 'C <a href="x"><i>B</i> A</a>'),
        ("<b>a b</b>", "<b>B A</b>"),
        ("a {0} b %1$s c", "C %1$s B {0} A"),
        ("a <b>{name}</b>{x} b", "B <b>{name}</b>{x} A"),
        ("a https://x.org/a_(b)?c=1, b me@x.org", "me@x.org B , https://x.org/a_(b)?c=1 A"),
        ("<p>a b</p>\n<ul><li>c <i>d</i></li></ul>", "<p>B A</p>\n<ul><li><i>D</i> C</li></ul>"),
        ("a b<br>c d", "B A<br>D C"),
        ("<b>a</b> &amp; X1 {0}", "{0} X1 &amp; <b>A</b>"),
        ("<br/> {0}", "<br/> {0}"),
    ],
)
def test_markup_follows_its_words(text, expected):
    [output] = translate(text)
    assert output == expected


@pytest.mark.parametrize(
    "text",
    [
        "x<y and z>0",
        "1 < 2 > 0",
        "100%sure",
        "50% off, 5%d",
        "%50 indirim",
        "{a b}",
        "<2de> a",
        "@me",
        "<3",
    ],
)
def test_what_only_looks_like_markup_is_text(text):
    assert not list(markup.find(text))


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("Siehe", "Siehe www.a.de"),
        ("Siehe www.", "Siehe www.a.de"),
        ("www", "www.a.de"),
        ("Auf www.a.de steht", "Auf www.a.de steht"),
        (" ", "www.a.de"),
    ],
)
def test_a_line_of_markup_alone_follows_its_prefix(prefix, expected):
    assert translate("www.a.de", prefix=prefix) == [expected]


def test_a_model_that_garbles_stand_ins_translates_without_them():
    def model(text):
        return [text.upper().replace("X1", "JUNK")]

    assert translate("a {0} b, c %s.", model, np.eye) == ["A {0} B, C %s."]


WORDS = st.sampled_from(["a", "bc", "狗", " ", " ", ", ", ". ", "&amp;", "X1", "\n"])
ATOMS = st.sampled_from(
    [" {0}", "{name} ", " %s ", " https://x.org/a ", " a@b.de ", "<br/>", "<img a='1'/>"]
)
TEXTS = st.recursive(
    WORDS | ATOMS,
    lambda inner: st.builds(
        lambda name, parts: f"<{name}>{''.join(parts)}</{name}>" if name else "".join(parts),
        st.sampled_from(["", "", "b", "i", "x", "p"]),
        st.lists(inner, max_size=4),
    ),
    max_leaves=16,
)


@given(TEXTS, st.integers(0, 10**6))
def test_any_translation_holds_all_markup_once_and_well_nested(text, seed):
    draw, numbers = random.Random(seed), np.random.default_rng(seed)

    def model(text):
        words = [*text.split(), "X1", "X2", "<b>", "{0}", "y", "."]
        return [" ".join(draw.choices(words, k=draw.randrange(7))) for _ in range(3)]

    def items(text):
        return collections.Counter(one[0] for one in markup.find(text))

    for output in translate(text, model, lambda *size: numbers.random(size)) if items(text) else []:
        assert items(output) == items(text)
        ElementTree.fromstring(f"<text>{output.replace('&', '')}</text>")


def test_deep_or_endless_markup_is_refused():
    for text, message in [
        ("<b>a" * 101 + "</b>" * 101, "100 deep"),
        ("a <i/>" * 1001, "1,000 tags"),
    ]:
        with pytest.raises(UserError, match=f"Line 1 .* {message}"):
            translate(text)


def test_a_model_keeps_what_it_learned_to_copy():
    texts = ["<BT> <b>a</b>"] * 10 + ["see www.x.org"] + ["a"] * 89
    run = run_of(markup=markup.usual(texts))
    assert run.lengths.markup == ["<BT>", "tag"]
    assert translate("<b>a</b> www.x.org", lambda text: [text.upper()], run=run) == [
        "<B>A</B> www.x.org"
    ]
    forced = decode_hparams(keep_markup=True)
    assert translate("<b>a</b> c", run=run, options=forced) == ["C <b>A</b>"]
    assert translate("<b>a", options=decode_hparams(keep_markup=False)) == ["A > B <"]


@pytest.mark.parametrize(
    ("run", "prefix", "expected"),
    [
        (run_of("translate_ende_wmt32k_rev"), "", True),
        (run_of("my_pairs", multi_sentence=0.9), "", True),
        (run_of(ratio=0.2), "", False),
        (run_of(), "summarize: ", False),
        (run_of("g2p_cmudict"), "", False),
        (run_of("my_trees", are_trees=True), "", False),
        (run_of(targets=0, multi_sentence=1.0), "translate English to German: ", True),
        (run_of(targets=0, multi_sentence=1.0), "summarize: ", False),
        (run_of(targets=0), "", True),
    ],
)
def test_only_a_translator_has_its_markup_kept(run, prefix, expected):
    assert purpose.translates(run, prefix) == expected
