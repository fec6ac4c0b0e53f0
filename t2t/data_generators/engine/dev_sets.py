"""Keeps the dev set of users' own text apart from what is trained on."""

import collections
import hashlib
import heapq
import itertools
import logging
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from t2t.data_generators.engine import session
from t2t.errors import UserError

logger = logging.getLogger(__name__)

Samples = Iterable[dict[str, Any]]

ALSO_IN_DEV = ("train", "also in the dev set")  # The source and the reason, for the summary.

_HELD_OUT_ONE_IN = 20
_MAX_HELD_OUT = 2000  # Several corpora share this, but each may give the next number.
_MAX_OF_MANY_CORPORA = 100
_KEY_BYTES = 8
_SAMPLES_INSPECTED = 10_000


class WithoutDev:
    """The training samples that the dev set does not hold. Can be iterated again and again.

    A sample is left out if it has the texts of a dev sample on all `sides`. A translation pair is
    also left out if its source or its target alone is a dev sample's, since either side may be
    the model's input. That does not apply to a side of few distinct texts, such as yes and no.
    With `crosswise`, for corpora of several directions, a source may also match a target.
    """

    def __init__(
        self,
        read_train: Callable[[], Samples],
        dev: Samples,
        sides: Sequence[str],
        counted_as: tuple[str, str] = ALSO_IN_DEV,
        crosswise: bool = False,
    ) -> None:
        self._read_train, self._sides, self._counted_as = read_train, sides, counted_as
        self._dev = set(map(self._texts, dev))
        if crosswise:
            self._dev |= {texts[::-1] for texts in self._dev}
        self._skipped: set[int] | None = None
        self._dev_by_side: dict[int, set[str]] = {}
        if tuple(sides) == ("inputs", "targets"):
            pairs = set(map(self._texts, itertools.islice(read_train(), _SAMPLES_INSPECTED)))
            for index in (0, 1):
                if 2 * len({pair[index] for pair in pairs}) > len(pairs):
                    self._dev_by_side[index] = {pair[index] for pair in self._dev}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # Comparing takes longer than reading, so later passes reuse the first one's positions.
        known, skipped = self._skipped, set()
        for position, sample in enumerate(self._read_train()):
            if self._is_in_dev(sample) if known is None else position in known:
                skipped.add(position)
            else:
                yield sample
        self._skipped = skipped
        session.report_skipped(*self._counted_as, len(skipped))

    def _is_in_dev(self, sample: dict[str, Any]) -> bool:
        texts, by_side = self._texts(sample), self._dev_by_side.items()
        return texts in self._dev or any(texts[index] in known for index, known in by_side)

    def _texts(self, sample: dict[str, Any]) -> tuple[str, ...]:
        return tuple([" ".join(sample[side].split()) for side in self._sides])


class HeldOut:
    """Holds out the texts with the lowest hashes, so that all copies of a text go together.

    Each of the `corpora` gives its own part. A text that is chosen is held out of all of them.
    """

    def __init__(self, sides: Sequence[str], corpora: Sequence[int], crosswise: bool) -> None:
        self._side = sides[0]
        self._is_translation = tuple(sides) == ("inputs", "targets")
        self._is_crosswise = crosswise  # As for `WithoutDev`.
        self._max_held_out = max(_MAX_HELD_OUT // len(corpora), _MAX_OF_MANY_CORPORA)
        self._max_candidates = _HELD_OUT_ONE_IN * self._max_held_out
        # The lowest keys of each corpus, each with the hashes of its translations.
        self._candidates: dict[int, dict[bytes, list[int]]] = {
            corpus: collections.defaultdict(list) for corpus in corpora
        }
        self._chosen: set[bytes] = set()

    def __len__(self) -> int:
        return len(self._chosen)

    def __contains__(self, sample: dict[str, Any]) -> bool:
        return _key(sample[self._side]) in self._chosen or (
            self._is_crosswise and _key(sample["targets"]) in self._chosen
        )

    @property
    def has_several_texts(self) -> bool:
        return any(len(candidates) > 1 for candidates in self._candidates.values())

    def add_candidate(self, sample: dict[str, Any], corpus: int) -> None:
        if (candidates := self._candidates.get(corpus)) is None:
            return
        targets = candidates[_key(sample[self._side])]
        if self._is_translation:
            targets.append(hash(sample["targets"]))
        if len(candidates) > 4 * self._max_candidates:
            for key in sorted(candidates)[self._max_candidates :]:
                del candidates[key]

    def choose(self, samples: Samples, kept_for_training: Sequence[str]) -> None:
        """Call after `add_candidate` has had all `samples`.

        The dev set of the folder's last datagen stays. Once the data has doubled, it is filled up
        with new texts, on which no earlier run has trained.
        """
        state = session.current()
        kept = set(map(_key, kept_for_training))
        kept.update(key for keys in self._candidates.values() if len(keys) == 1 for key in keys)
        sharing = self._sharing_a_target(samples) if self._is_translation else set()
        were_dev, were_trained = self._earlier_keys(state)
        for candidates in self._candidates.values():
            count = max(1, min(len(candidates), self._max_candidates) // _HELD_OUT_ONE_IN)
            free = candidates.keys() - kept
            if 2 * len(shared := sharing & candidates.keys()) < len(free):
                free -= shared
            self._chosen |= _choose(count, free, were_dev, were_trained)
        if were_dev & self._chosen:
            stay = len(were_dev & self._chosen)
            logger.info(
                "Keeping %s of the earlier dev set's %s.", f"{stay:,}", f"{len(were_dev):,}"
            )
        # New texts with keys among these are more than enough to fill up a later dev set.
        trained = [
            key
            for candidates in self._candidates.values()
            for key in heapq.nsmallest(2 * _MAX_HELD_OUT, candidates.keys() - self._chosen)
        ]
        state.held_out = {
            "dev": b"".join(sorted(self._chosen)).hex(),
            "train": b"".join(trained).hex(),
        }

    def _earlier_keys(self, state: session.Session) -> tuple[set[bytes], set[bytes]]:
        """Returns the keys of the last datagen's dev set, and keys that it may have trained on."""
        if state.held_out:
            return _unpack(state.held_out["dev"]), _unpack(state.held_out["train"])
        # t2t 0.1.0 kept no record. It held out the lowest keys, so only those below are new.
        try:
            texts = [sample.get(self._side, "") for sample in state.earlier_dev]
        except UserError:  # Its shard or its vocabulary is gone.
            texts = []
        dev = {_key(unicodedata.normalize("NFC", text)) for text in texts}
        candidates = set().union(*self._candidates.values())
        if dev.isdisjoint(candidates):
            return set(), set()
        highest = max(dev)
        return dev, {key for key in candidates if key > highest}

    def _sharing_a_target(self, samples: Samples) -> set[bytes]:
        """Returns the sources that share a target. Holding one out would leak a `_rev` input."""
        candidates = [item for keys in self._candidates.values() for item in keys.items()]
        sources = {target: key for key, targets in candidates for target in targets}
        shared = {
            target
            for sample in samples
            if (key := sources.get(target := hash(sample["targets"])))
            and key != _key(sample[self._side])
        }
        return {key for key, targets in candidates if not shared.isdisjoint(targets)}


def _choose(
    count: int, free: set[bytes], were_dev: set[bytes], were_trained: set[bytes]
) -> set[bytes]:
    chosen = set(heapq.nsmallest(2 * count, free & were_dev))
    if 2 * len(chosen) <= count:
        chosen.update(heapq.nsmallest(count - len(chosen), free - were_dev - were_trained))
    if free and not chosen:
        logger.warning("The dev set is taken from the folder's earlier training examples.")
        return set(heapq.nsmallest(count, free))
    return chosen


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=_KEY_BYTES).digest()


def _unpack(digits: str) -> set[bytes]:
    keys = bytes.fromhex(digits)
    return {keys[start : start + _KEY_BYTES] for start in range(0, len(keys), _KEY_BYTES)}
