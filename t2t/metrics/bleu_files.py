"""BLEU and chrF of files, which are plain text or WMT's SGML or XML."""

import collections
import dataclasses
import functools
import itertools
import logging
import os
import re
import tempfile
import unicodedata
import weakref
from collections.abc import Iterable, Iterator, Sequence

from t2t.errors import UserError
from t2t.io import sgm
from t2t.io.files import PathLike
from t2t.io.lines import read_lines
from t2t.metrics.bleu import Bleu
from t2t.metrics.segments import Segment
from t2t.metrics.tokenizers import Scripts

logger = logging.getLogger(__name__)

DEFAULT_TOKENIZER = "t2t"

_BYTES_IN_MEMORY = 1 << 22
# Clean test sets have a stray decomposed accent too, and their published scores depend on it.
_DECOMPOSED_SHARE = 1 / 20


class _Lines:
    """Lines that can be read again, even from a pipe. Large inputs spill to a temporary file."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._count = 0
        for line in lines:
            self._file.write(f"{line}\n".encode(errors="surrogatepass"))
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        self._file.seek(0)
        return (line[:-1].decode(errors="surrogatepass") for line in self._file)


@dataclasses.dataclass
class Translation:
    """One text per segment of a test set."""

    path: str
    texts: list[str] | _Lines
    keys: list[tuple[str, str]]  # Document and segment ids, which plain text lacks.
    is_xml: bool = False  # There, an empty text is a segment that the translator did not do.

    @functools.cached_property
    def length_with_text(self) -> int:
        """Leaves out the blank lines at the end."""
        return max((n for n, text in enumerate(self.texts, 1) if text.strip()), default=0)

    @functools.cached_property
    def is_decomposed(self) -> bool:
        """Whether a notable share of the lines with accents has them decomposed (NFD)."""
        forms = collections.Counter(
            (unicodedata.is_normalized("NFC", text), unicodedata.is_normalized("NFD", text))
            for text in self.texts
        )
        decomposed = forms[False, True] + forms[False, False]
        return decomposed > _DECOMPOSED_SHARE * (decomposed + forms[True, False])


@dataclasses.dataclass(frozen=True)
class Segments:
    """A system's texts, each with its references. They can be read any number of times."""

    system: Translation
    references: Sequence[Translation]
    length: int
    compose: bool

    def __iter__(self) -> Iterator[Segment]:
        """Where a translator has no text, another's is used, which leaves the score as it is."""
        may_lack = [one.is_xml for one in self.references]
        rows = zip(self.system.texts, *(one.texts for one in self.references), strict=False)
        for hypothesis, *texts in itertools.islice(rows, self.length):
            other = max(texts, key=len)
            filled = (text or other * lacks for text, lacks in zip(texts, may_lack, strict=True))
            # Tensor2Tensor's tokenizer would split "2024. " but not "2024.".
            # Files that were joined keep their byte order marks.
            found = [text.removeprefix("\ufeff").strip() for text in (hypothesis, *filled)]
            yield [unicodedata.normalize("NFC", text) for text in found] if self.compose else found


def bleu_wrapper(
    ref_filename: PathLike, hyp_filename: PathLike, case_sensitive: bool = False
) -> float:
    """Returns t2t-bleu's default score of two files, from 0 to 1."""
    references = read_translations(ref_filename)
    if (tokenizer := choose_tokenizer(references)) != DEFAULT_TOKENIZER:
        logger.info("BLEU uses sacreBLEU's tokenizer %s, which suits %s.", tokenizer, ref_filename)
    [segments] = align([read_hypotheses(hyp_filename)], references)
    return Bleu(tokenizer, case_sensitive, fit_order=True).corpus_score(segments) / 100


def choose_tokenizer(references: Sequence[Translation]) -> str:
    texts = itertools.chain.from_iterable(one.texts for one in references)
    return Scripts.of(texts).bleu_tokenizer(DEFAULT_TOKENIZER)


def align(systems: Sequence[Translation], references: Sequence[Translation]) -> list[Segments]:
    """Returns the same segments for each system. Files that do not match are refused."""
    everything = _aligned(systems, references)
    shortest = min(everything, key=lambda one: len(one.texts))
    for one in everything:
        if one.length_with_text > len(shortest.texts):
            raise UserError(f"{_describe(one)}, but {_describe(shortest)}. They must match.")
    compose = len({one.is_decomposed for one in everything}) > 1
    if compose:
        logger.info("The files spell accents differently, so all are composed (NFC) first.")
    length = max(one.length_with_text for one in everything) or 1
    systems, references = everything[: len(systems)], everything[len(systems) :]
    return [Segments(one, references, length, compose) for one in systems]


def read_translations(
    path: PathLike, encoding: str | None = None, side: sgm.Side = "reference"
) -> list[Translation]:
    """Returns one translation, or one per system or translator of an SGML or XML file."""
    path = os.fspath(path)
    rest = read_lines(path, encoding)
    if not (lines := list(itertools.islice(rest, 5))):
        raise UserError(f"{path} is empty.")
    if not sgm.is_sgm(path, lines):
        return [Translation(path, _Lines(itertools.chain(lines, rest)), [])]
    lines += rest
    is_xml = any(re.search(r"<dataset\b", line) for line in lines)
    by_system: dict[str, list[sgm.Segment]] = {}
    for segment in sgm.parse_segments(path, lines, side):
        by_system.setdefault(segment.system, []).append(segment)
    return [
        Translation(path, [s.text for s in own], [(s.document, s.id) for s in own], is_xml)
        for own in by_system.values()
    ]


def read_hypotheses(path: PathLike, encoding: str | None = None) -> Translation:
    first, *others = read_translations(path, encoding, "hypothesis")
    if others:
        raise UserError(f"{path} holds the output of {len(others) + 1} systems. Give only one.")
    return first


def _aligned(
    systems: Sequence[Translation], references: Sequence[Translation]
) -> list[Translation]:
    """Puts all in one order, and leaves out the segments of XML that have no reference."""
    everything = [*systems, *references]
    in_xml = [one for one in references if one.is_xml]
    keys = next((one.keys for one in [*in_xml, *references, *systems] if one.keys), [])
    translated = {
        key for one in in_xml for key, text in zip(one.keys, one.texts, strict=True) if text
    }
    wanted = [key for key in keys if key in translated] if in_xml else keys
    if in_xml and not wanted:
        raise UserError(f"No segment of {in_xml[0].path} has a reference.")
    if left_out := len(keys) - len(wanted):
        logger.info("%s segments have no reference, and are not scored.", f"{left_out:,}")
    return [_in_order(one, keys, wanted) for one in everything] if keys else everything


def _in_order(
    one: Translation, keys: list[tuple[str, str]], wanted: list[tuple[str, str]]
) -> Translation:
    """Documents may come in any order in markup. Without matching ids, the file's order holds."""
    has_ids = len(set(one.keys)) == len(one.keys) and set(one.keys) in ({*keys}, {*wanted})
    if has_ids and len(set(keys)) == len(keys):
        by_key = dict(zip(one.keys, one.texts, strict=True))
    elif len(wanted) < len(keys) and _has_length(one, len(keys), len(wanted)):
        by_key = dict(zip(keys, one.texts, strict=False))  # It has one line per source segment.
    else:
        return one
    return dataclasses.replace(one, texts=[by_key[key] for key in wanted])


def _has_length(one: Translation, length: int, shorter: int) -> bool:
    """Tells a file of `length` lines from one of `shorter` lines that blank ones follow."""
    return len(one.texts) == length or shorter < one.length_with_text <= length < len(one.texts)


def _describe(translation: Translation) -> str:
    unit = "segments" if translation.keys else "lines"
    return f"{translation.path} has {len(translation.texts):,} {unit}"
