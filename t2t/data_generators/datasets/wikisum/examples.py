"""From an article and the text of its references to ids."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from t2t.data_generators.datasets.wikisum.paragraphs import (
    normalize_text,
    rank_reference_paragraphs,
)
from t2t.text.pretrained_encoder import EXTENSION, PretrainedEncoder, for_side
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import EOS_ID

EOT = "<EOT>"  # Ends the title. It is ordinary text, of several subwords.
# The same for a pretrained vocabulary, which may lack "<". MediaWiki allows no "|" in a title.
PRETRAINED_EOT = " |"
MAX_INPUT_IDS = 10**6  # The paragraph that reaches this is the last.

Vocabulary = SubwordTextEncoder | PretrainedEncoder


class WikipediaSection(NamedTuple):
    title: str
    text: str


def load_vocabulary(path: str) -> Vocabulary:
    is_pretrained = path.endswith(f".{EXTENSION}")
    return PretrainedEncoder.from_file(path) if is_pretrained else SubwordTextEncoder(path)


def encode_example(
    title: str,
    sections: Sequence[WikipediaSection],
    references: Iterable[str],
    vocab: Vocabulary,
) -> dict[str, list[int]]:
    """A pretrained model gets text as it was written, since it has learned from such text."""
    if isinstance(vocab, PretrainedEncoder):
        inputs = vocab.encode(title + PRETRAINED_EOT)
        paragraphs = map(_after_space, rank_reference_paragraphs(title, references, False))
    else:
        inputs = [*vocab.encode(normalize_text(title)), *vocab.encode(EOT)]
        paragraphs = map("{} ".format, rank_reference_paragraphs(title, references))
    for paragraph in paragraphs:
        if len(inputs) >= MAX_INPUT_IDS:
            break
        inputs += vocab.encode(paragraph)
    targets, boundaries = encode_sections(sections, for_side(vocab, "targets"))
    return {
        "inputs": [*inputs, EOS_ID],
        "targets": [*targets, EOS_ID],
        "section_boundaries": boundaries,
    }


def encode_sections(
    sections: Sequence[WikipediaSection], vocab: Vocabulary
) -> tuple[list[int], list[int]]:
    """Returns the ids of the whole article, and where each section ends among them."""
    spell = _written_texts if isinstance(vocab, PretrainedEncoder) else _texts
    parts = [[id_ for text in texts for id_ in vocab.encode(text)] for texts in spell(sections)]
    return list(itertools.chain(*parts)), list(itertools.accumulate(map(len, parts)))


def text_for_vocabulary(
    title: str, sections: Sequence[WikipediaSection], references: Iterable[str]
) -> Iterator[str]:
    yield normalize_text(title) + EOT
    yield from itertools.chain.from_iterable(_texts(sections))
    yield from rank_reference_paragraphs(title, references)


def _texts(sections: Sequence[WikipediaSection]) -> Iterator[list[str]]:
    for number, section in enumerate(sections):
        heading = [f" == {normalize_text(section.title)} == "] if number else []
        yield [*heading, normalize_text(section.text)]


def _written_texts(sections: Sequence[WikipediaSection]) -> Iterator[list[str]]:
    yield [_after_space(sections[0].text).lstrip()]
    yield from ([_after_space(f"== {one.title} == {one.text}")] for one in sections[1:])


def _after_space(text: str) -> str:
    """Pretrained tokenizers join a space to the next word, so pieces encode as their whole does."""
    return " " + " ".join(text.split())
