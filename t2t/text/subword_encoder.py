"""Any text as pieces of words from a learned vocabulary, and back without loss."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from t2t.io.files import PathLike
from t2t.text import tags, tokenizer
from t2t.text.characters import WHITESPACE
from t2t.text.escaping import escape_token, unescape_token
from t2t.text.subword_builder import SubwordBuilder
from t2t.text.subword_matcher import SubwordMatcher
from t2t.text.text_encoder import (
    NUM_RESERVED_TOKENS,
    TextEncoder,
    as_text,
    read_vocabulary,
    write_vocabulary,
)
from t2t.text.token_table import tokenize_all


class SubwordTextEncoder(TextEncoder):
    """Tokenizes, escapes each token, and covers it from the left with the longest subwords.

    The file format cannot hold a line feed or a carriage return, so a vocabulary built from text
    with those changes a little when it is stored. Encode data with the one loaded from the file.
    """

    def __init__(self, filename: PathLike | None = None) -> None:
        super().__init__()
        self.filename = filename
        entries = [] if filename is None else read_vocabulary(filename)
        self._set_subwords([_unquote(entry) for entry in entries])

    @classmethod
    def build_from_generator(
        cls,
        generator: Iterable[str | bytes],
        target_size: int,
        max_subtoken_length: int | None = None,
        reserved_tokens: Sequence[str] | None = None,
    ) -> Self:
        """Learns about `target_size` subwords from texts."""
        counts = tokenizer.count_tokens(map(as_text, generator))
        return cls.build_to_target_size(
            target_size, counts, 1, 1000, max_subtoken_length, reserved_tokens
        )

    @classmethod
    def build_to_target_size(
        cls,
        target_size: int,
        token_counts: Mapping[str, int],
        min_val: float,
        max_val: float,
        max_subtoken_length: int | None = None,
        reserved_tokens: Sequence[str] | None = None,
        num_iterations: int = 4,
    ) -> Self:
        """Searches from `min_val` to `max_val` for the `min_count` that gives `target_size`."""
        builder = SubwordBuilder(token_counts, reserved_tokens, max_subtoken_length)
        encoder = cls()
        encoder._set_subwords(builder.build_to_size(target_size, min_val, max_val, num_iterations))
        return encoder

    def build_from_token_counts(
        self,
        token_counts: Mapping[str, int],
        min_count: float,
        num_iterations: int = 4,
        reserved_tokens: Sequence[str] | None = None,
        max_subtoken_length: int | None = None,
    ) -> None:
        """Replaces the vocabulary by the subwords that are used at least `min_count` times."""
        builder = SubwordBuilder(token_counts, reserved_tokens, max_subtoken_length)
        self._set_subwords(builder.build(min_count, num_iterations))

    def add_tags(self, new_tags: Iterable[str]) -> None:
        """Gives each tag an id after <pad> and <EOS>, which it has wherever it stands in a text."""
        # No learned subword has an underscore before its end, so one in front marks a tag.
        entries = ["_" + escape_token(tag, frozenset(tag + "\\u")) for tag in new_tags]
        subwords = self._all_subtoken_strings
        self._set_subwords(
            [*subwords[:NUM_RESERVED_TOKENS], *entries, *subwords[NUM_RESERVED_TOKENS:]]
        )

    @functools.cached_property
    def tag_ids(self) -> dict[str, int]:
        marked = {
            unescape_token(entry[1:]): id_
            for id_, entry in enumerate(self._all_subtoken_strings)
            if entry.startswith("_") and entry.endswith("_")
        }
        return {text: id_ for text, id_ in marked.items() if tags.TAG.fullmatch(text)}

    @property
    def vocab_size(self) -> int:
        return len(self._all_subtoken_strings)

    @property
    def all_subtoken_strings(self) -> tuple[str, ...]:
        return tuple(self._all_subtoken_strings)

    def encode(self, s: str | bytes) -> list[int]:
        if not self.tag_ids:
            return self._tokens_to_subtoken_ids(tokenizer.encode(as_text(s)))
        parts = self._tag_pattern.split(as_text(s))
        between = map(self._tokens_to_subtoken_ids, map(tokenizer.encode, parts[::2]))
        return self._with_tags(between, parts[1::2])

    def encode_batch(self, texts: Iterable[str | bytes]) -> list[list[int]]:
        """Gives what `encode` gives for each text, and is faster from a few hundred on."""
        if type(self) is not SubwordTextEncoder:  # A subclass may encode in its own way.
            return [self.encode(text) for text in texts]
        if not self.tag_ids:
            return self._encode_untagged(map(as_text, texts))
        split = [self._tag_pattern.split(as_text(text)) for text in texts]
        between = iter(self._encode_untagged(part for parts in split for part in parts[::2]))
        return [self._with_tags(between, parts[1::2]) for parts in split]

    def encode_without_tokenizing(self, token_text: str | bytes) -> list[int]:
        """Encodes a text as one token, whatever characters it mixes."""
        return self._tokens_to_subtoken_ids([as_text(token_text)])

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        ids = self._strip(ids) if strip_extraneous else ids
        return tokenizer.decode(self._subtoken_ids_to_tokens(ids))

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        subwords = self._all_subtoken_strings
        return [subwords[i] if 0 <= i < len(subwords) else "" for i in map(int, ids)]

    def store_to_file(self, filename: PathLike, add_single_quotes: bool = True) -> None:
        quote = "'" if add_single_quotes else ""
        entries = (quote + subword + quote for subword in self._all_subtoken_strings)
        write_vocabulary(filename, entries)

    def dump(self) -> None:
        """Prints the subwords that encoding can give, with their ids."""
        entries = sorted((id_, subword) for subword, id_ in self._subtoken_string_to_id.items())
        print(", ".join(f"{id_} : '{subword}'" for id_, subword in entries))

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_matcher", "_subtoken_string_to_id", "tag_ids", "_tag_pattern")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def _set_subwords(self, subwords: list[str]) -> None:
        self.__dict__ = self.__getstate__()
        self._all_subtoken_strings = subwords

    @functools.cached_property
    def _matcher(self) -> SubwordMatcher:
        return SubwordMatcher(self._all_subtoken_strings)

    @functools.cached_property
    def _tag_pattern(self) -> re.Pattern[str]:
        return tags.pattern(self.tag_ids)

    def _encode_untagged(self, texts: Iterable[str]) -> list[list[int]]:
        return [ids for table in tokenize_all(texts) for ids in self._matcher.ids_by_text(table)]

    def _with_tags(self, between: Iterator[list[int]], found: Sequence[str]) -> list[int]:
        """Takes from `between` the ids before the first tag, and those after each."""
        ids = next(between)
        for tag in found:
            ids += [self.tag_ids[tag], *next(between)]
        return ids

    # Users' scripts and subclasses reach for the following by Tensor2Tensor's private names.

    @functools.cached_property
    def _subtoken_string_to_id(self) -> dict[str, int]:
        return {subword: id_ for id_, subword in enumerate(self._all_subtoken_strings) if subword}

    def _subtoken_id_to_subtoken_string(self, subtoken: int) -> str:
        return self.decode_list([subtoken])[0]

    def _tokens_to_subtoken_ids(self, tokens: Iterable[str]) -> list[int]:
        return self._matcher.ids(tokens)

    def _subtoken_ids_to_tokens(self, subtokens: Iterable[int]) -> list[str]:
        escaped_tokens = "".join(self.decode_list(subtokens)).split("_")
        return [unescape_token(escaped) for escaped in escaped_tokens if escaped]


def _unquote(line: str) -> str:
    entry = line.rstrip(WHITESPACE)
    is_quoted = entry[:1] in ("'", '"') and entry[-1] == entry[0]
    return entry[1:-1] if is_quoted else entry
