"""What search needs to know in order to write only well-formed trees."""

import dataclasses
from collections.abc import Set
from typing import NamedTuple, Self

from t2t.checkpoints.experiment import Experiment
from t2t.inference.engine import Request
from t2t.text import trees
from t2t.text.text_encoder import NUM_RESERVED_TOKENS
from t2t.text.token_encoder import TokenTextEncoder

SHORTEST_TREE = 3  # Beside a tag for each word: the two tokens of its root, and an EOS.


class Labels(NamedTuple):
    """Empty unless each label of a flat tree is one token. Other trees are mended afterwards."""

    closers: tuple[int, ...] = ()  # See `search.constraints.Tree`.
    phrases: Set[str] | None = None

    @classmethod
    def of(cls, run: Experiment) -> Self:
        encoder = run.encoders.get("targets")
        if not isinstance(encoder, TokenTextEncoder):
            return cls()
        tokens = encoder.decode_list(range(encoder.vocab_size))
        ids, phrases = {token: n for n, token in enumerate(tokens)}, trees.phrase_labels(tokens)
        closers = [0] * run.task.table_size("targets", run.hparams.vocab_divisor)
        for n, (kind, label) in enumerate(trees.flat_events(tokens, phrases)):
            if n >= NUM_RESERVED_TOKENS and kind != trees.CLOSE:
                closers[n] = ids[f"/{label}"] if kind == trees.OPEN else trees.TAG_ID
        return cls(tuple(closers), phrases) if max(closers) > 0 else cls()


def with_room(request: Request, sentence: str) -> Request:
    words = len(sentence.split())
    return dataclasses.replace(
        request, words=words, limit=max(request.limit, words + SHORTEST_TREE)
    )
