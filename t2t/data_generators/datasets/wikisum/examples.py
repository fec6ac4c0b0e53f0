"""From an article and the text of its references to ids."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from t2t.data_generators.datasets.wikisum.paragraphs import (
    normalize_text,
    rank_reference_paragraphs,
)
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.text_encoder import EOS_ID

EOT = "<EOT>"  # Ends the title. It is ordinary text, of several subwords.
MAX_INPUT_IDS = 10**6  # The paragraph that reaches this is the last.


class WikipediaSection(NamedTuple):
    title: str
    text: str


def encode_example(
    title: str,
    sections: Sequence[WikipediaSection],
    references: Iterable[str],
    vocab: SubwordTextEncoder,
) -> dict[str, list[int]]:
    inputs = [*vocab.encode(normalize_text(title)), *vocab.encode(EOT)]
    for paragraph in rank_reference_paragraphs(title, references):
        if len(inputs) >= MAX_INPUT_IDS:
            break
        inputs += vocab.encode(f"{paragraph} ")
    targets, boundaries = encode_sections(sections, vocab)
    return {
        "inputs": [*inputs, EOS_ID],
        "targets": [*targets, EOS_ID],
        "section_boundaries": boundaries,
    }


def encode_sections(
    sections: Sequence[WikipediaSection], vocab: SubwordTextEncoder
) -> tuple[list[int], list[int]]:
    """Returns the ids of the whole article, and where each section ends among them."""
    parts = [[id_ for text in texts for id_ in vocab.encode(text)] for texts in _texts(sections)]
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
