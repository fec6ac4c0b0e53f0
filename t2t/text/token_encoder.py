"""Text as words from a fixed list."""

import logging
from collections.abc import Iterable

from t2t.errors import UserError
from t2t.io.files import PathLike
from t2t.text.text_encoder import (
    NUM_RESERVED_TOKENS,
    RESERVED_TOKENS,
    TextEncoder,
    placeholder,
    read_tokens,
    split_words,
    strip_ids,
    write_vocabulary,
)

logger = logging.getLogger(__name__)


class UnknownTokenError(UserError, KeyError):
    """A token is not in the vocabulary. Code written for Tensor2Tensor catches a KeyError."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes.


class TokenTextEncoder(TextEncoder):
    """Splits text at white space and looks each token up.

    A file is taken as it is, and should begin with `<pad>` and `<EOS>`. A `vocab_list` gets those
    two put in front. `replace_oov` is the entry that stands for unknown tokens, and `reverse`
    turns sequences around.
    """

    def __init__(
        self,
        vocab_filename: PathLike | None,
        reverse: bool = False,
        vocab_list: Iterable[str] | None = None,
        replace_oov: str | None = None,
        num_reserved_ids: int = NUM_RESERVED_TOKENS,
    ) -> None:
        super().__init__(num_reserved_ids)
        self._reverse = reverse
        self._replace_oov = replace_oov
        if vocab_filename:
            tokens = read_tokens(vocab_filename)
            _warn_of_lost_words(vocab_filename, tokens[:num_reserved_ids])
        elif vocab_list is not None:
            tokens = RESERVED_TOKENS + [t for t in vocab_list if t not in RESERVED_TOKENS]
        else:
            raise UserError("TokenTextEncoder needs a vocab_filename or a vocab_list.")
        self._id_to_token = dict(enumerate(tokens))
        self._token_to_id = {token: id_ for id_, token in enumerate(tokens)}

    @property
    def vocab_size(self) -> int:
        return len(self._id_to_token)

    def encode(self, s: str) -> list[int]:
        known = self._token_to_id
        ids = [known[t] if t in known else self._unknown_id(t) for t in split_words(s)]
        if self._reverse:
            ids.reverse()
        return ids

    def decode(self, ids: Iterable[int], strip_extraneous: bool = False) -> str:
        if strip_extraneous:
            # Where a vocabulary has words at the reserved ids, they stay.
            reserved = range(self._num_reserved_ids or 0)
            unused = {i for i in reserved if self._id_to_token.get(i) in RESERVED_TOKENS}
            ids = strip_ids(map(int, ids), unused)
        return " ".join(self.decode_list(ids))

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        known = self._id_to_token
        tokens = [known[i] if i in known else placeholder(i) for i in map(int, ids)]
        return tokens[::-1] if self._reverse else tokens

    def store_to_file(self, filename: PathLike) -> None:
        write_vocabulary(filename, self._id_to_token.values())

    def _unknown_id(self, token: str) -> int:
        if self._replace_oov in self._token_to_id:
            return self._token_to_id[self._replace_oov]
        if self._replace_oov is None:
            advice = "Add it, or an entry <UNK> for unknown tokens (in code, name it as oov_token)."
        else:
            advice = f"Neither is {self._replace_oov!r}, which should stand for it. Add that."
        raise UnknownTokenError(f"The token {token!r} is not in the vocabulary. {advice}")


def _warn_of_lost_words(path: PathLike, first_tokens: list[str]) -> None:
    roles = ("padding, which leaves the loss", "the end of a sequence")
    lost = [
        f"{token!r} is taken for {role}"
        for token, reserved, role in zip(first_tokens, RESERVED_TOKENS, roles, strict=False)
        if token != reserved
    ]
    if lost:
        logger.warning(
            "%s does not begin with <pad> and <EOS>, so %s. It keeps its ids, for the data and "
            "the models that depend on them. For new ones, put those two lines first.",
            path,
            ", and ".join(lost),
        )
