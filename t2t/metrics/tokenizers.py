"""Chooses, from the scripts of the references, how a metric splits text into tokens."""

import dataclasses
import unicodedata
from collections.abc import Iterable

import regex

from t2t.text.text_encoder import split_words

# What each metric uses for English: BLEU, ROUGE, answer F1, and counts of words.
ENGLISH_TOKENIZERS = frozenset({"13a", "rouge-score", "squad", "whitespace"})

_KANA = r"\p{Hiragana}\p{Katakana}ー"
# Line break class SA is Thai, Lao, Khmer, Burmese and the Tai scripts.
_UNSPACED_ALPHABETS = r"\p{Line_Break=SA}\p{Tibetan}\p{Javanese}\p{Balinese}"
_UNSPACED = rf"\p{{Han}}\p{{Bopomofo}}\p{{Yi}}{_KANA}{_UNSPACED_ALPHABETS}"

_RUNS = regex.compile(
    rf"(?P<han>[\p{{Han}}\p{{Bopomofo}}]+)|(?P<syllables>[{_KANA}\p{{Yi}}]+)"
    rf"|(?P<letters>[{_UNSPACED_ALPHABETS}]+)|(?P<hangul>\p{{Hangul}}+)"
    rf"|(?P<word>[[\p{{L}}\p{{M}}]--[{_UNSPACED}\p{{Hangul}}]]+)",
    regex.V1,
)
_HAS_UNSPACED = regex.compile(f"[{_UNSPACED}]")
_LATIN_WORD = regex.compile(r"[\p{Latin}\p{M}]+")
_ASCII_WORD = regex.compile("[A-Za-z]+")
_CHARACTER_OR_WORD = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|[^{_UNSPACED}\s\u200b]+")
_NOT_IN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_JOINERS = regex.compile(r"[\u200c\u200d\xad]")

# Below this share of the words, a script is that of names and quotations.
_MAIN_SCRIPT_SHARE = 0.2
# English borrows fewer words with accents than this.
_ACCENTED_SHARE = 0.01


@dataclasses.dataclass
class Scripts:
    """How much of a corpus is in each kind of script, in words, which are estimated if unspaced."""

    ascii: int = 0
    accented: int = 0
    other_spaced: int = 0  # Such as Cyrillic, Arabic and Devanagari.
    korean: int = 0
    han: float = 0
    other_unspaced: float = 0
    unspaced_fields: int = 0  # The pieces between white space that hold an unspaced script.

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Scripts":
        scripts = cls()
        for text in texts:
            scripts.add(text)
        return scripts

    def add(self, text: str) -> None:
        if text.isascii():
            self.ascii += len(_ASCII_WORD.findall(text))
            return
        for run in _RUNS.finditer(text):
            match run.lastgroup:
                case "han":
                    self.han += len(run[0]) / 2
                case "syllables":
                    self.other_unspaced += len(run[0]) / 2
                case "letters":
                    self.other_unspaced += len(run[0]) / 4
                case "hangul":
                    self.korean += 1
                case _ if run[0].isascii():
                    self.ascii += 1
                case _ if _LATIN_WORD.fullmatch(run[0]):
                    self.accented += 1
                case _:
                    self.other_spaced += 1
        if _HAS_UNSPACED.search(text):
            self.unspaced_fields += sum(bool(_HAS_UNSPACED.search(one)) for one in text.split())

    def bleu_tokenizer(self, default: str = "13a") -> str:
        """sacreBLEU's `zh` splits only Han characters, so other scripts need its `char`."""
        if not self._is_main(self._unspaced + self.korean):
            return default
        return "zh" if self.other_unspaced + self.korean < self.han / 10 else "char"

    def rouge_tokenizer(self) -> str:
        is_english = self.words - self.ascii <= _ACCENTED_SHARE * self.words
        return "rouge-score" if is_english else "unicode"

    def answer_tokenizer(self) -> str:
        return "squad" if self.is_latin else "unicode"

    def word_tokenizer(self) -> str:
        """Text that a segmenter has split into words keeps them."""
        is_segmented = self._unspaced <= 1.5 * self.unspaced_fields
        return "characters" if self._is_main(self._unspaced) and not is_segmented else "whitespace"

    @property
    def is_latin(self) -> bool:
        return not self._is_main(self.words - self.ascii - self.accented)

    @property
    def _unspaced(self) -> float:
        return self.han + self.other_unspaced

    @property
    def words(self) -> float:
        return self.ascii + self.accented + self.other_spaced + self.korean + self._unspaced

    def _is_main(self, words: float) -> bool:
        return words > _MAIN_SCRIPT_SHARE * self.words


def split_characters(text: str) -> list[str]:
    """Splits at white space, and around each character (with its marks) of an unspaced script."""
    return _CHARACTER_OR_WORD.findall(text)


def unicode_words(text: str) -> list[str]:
    """The words and unspaced characters of any script, without case or punctuation."""
    text = unicodedata.normalize("NFKC", _JOINERS.sub("", text)).lower()
    return split_characters(_NOT_IN_WORDS.sub(" ", text))


WORD_TOKENIZERS = {"whitespace": split_words, "characters": split_characters}
