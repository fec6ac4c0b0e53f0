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
_MAX_HELD_OUT = 2000
_MAX_CANDIDATES = _HELD_OUT_ONE_IN * _MAX_HELD_OUT
_KEY_BYTES = 8
_SAMPLES_INSPECTED = 10_000


class WithoutDev:
    """The training samples that the dev set does not hold. Can be iterated again and again.

    A sample is left out if it has the texts of a dev sample on all `sides`. A translation pair is
    also left out if its source or its target alone is a dev sample's, since either side may be
    the model's input. That does not apply to a side of few distinct texts, such as yes and no.
    """

    def __init__(
        self, read_train: Callable[[], Samples], dev: Samples, sides: Sequence[str]
    ) -> None:
        self._read_train, self._sides = read_train, sides
        self._dev = set(map(self._texts, dev))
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
        session.report_skipped(*ALSO_IN_DEV, len(skipped))

    def _is_in_dev(self, sample: dict[str, Any]) -> bool:
        texts, by_side = self._texts(sample), self._dev_by_side.items()
        return texts in self._dev or any(texts[index] in known for index, known in by_side)

    def _texts(self, sample: dict[str, Any]) -> tuple[str, ...]:
        return tuple([" ".join(sample[side].split()) for side in self._sides])


class HeldOut:
    """Holds out the texts with the lowest hashes, so that all copies of a text go together."""

    def __init__(self, sides: Sequence[str]) -> None:
        self._side = sides[0]
        self._is_translation = tuple(sides) == ("inputs", "targets")
        # The lowest keys, each with the hashes of its translations.
        self._candidates: dict[bytes, list[int]] = collections.defaultdict(list)
        self._chosen: set[bytes] = set()

    def __len__(self) -> int:
        return len(self._chosen)

    def __contains__(self, sample: dict[str, Any]) -> bool:
        return _key(sample[self._side]) in self._chosen

    @property
    def has_several_texts(self) -> bool:
        return len(self._candidates) > 1

    def add_candidate(self, sample: dict[str, Any]) -> None:
        targets = self._candidates[_key(sample[self._side])]
        if self._is_translation:
            targets.append(hash(sample["targets"]))
        if len(self._candidates) > 4 * _MAX_CANDIDATES:
            for key in sorted(self._candidates)[_MAX_CANDIDATES:]:
                del self._candidates[key]

    def choose(self, samples: Samples, kept_for_training: Sequence[str]) -> None:
        """Call after `add_candidate` has had all `samples`.

        The dev set of the folder's last datagen stays. Once the data has doubled, it is filled up
        with new texts, on which no earlier run has trained.
        """
        state = session.current()
        count = max(1, min(len(self._candidates), _MAX_CANDIDATES) // _HELD_OUT_ONE_IN)
        free = self._candidates.keys() - set(map(_key, kept_for_training))
        if self._is_translation and 2 * len(shared := self._sharing_a_target(samples)) < len(free):
            free -= shared
        were_dev, were_trained = self._earlier_keys(state)
        self._chosen = set(heapq.nsmallest(2 * count, free & were_dev))
        if 2 * len(self._chosen) <= count:
            new = free - were_dev - were_trained
            self._chosen.update(heapq.nsmallest(count - len(self._chosen), new))
        if free and not self._chosen:
            self._chosen = set(heapq.nsmallest(count, free))
            logger.warning("The dev set is taken from the folder's earlier training examples.")
        elif were_dev & self._chosen:
            stay = len(were_dev & self._chosen)
            logger.info(
                "Keeping %s of the earlier dev set's %s.", f"{stay:,}", f"{len(were_dev):,}"
            )
        # New texts with keys among these are more than enough to fill up a later dev set.
        trained = heapq.nsmallest(2 * _MAX_HELD_OUT, self._candidates.keys() - self._chosen)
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
        if dev.isdisjoint(self._candidates):
            return set(), set()
        highest = max(dev)
        return dev, {key for key in self._candidates if key > highest}

    def _sharing_a_target(self, samples: Samples) -> set[bytes]:
        """Returns the sources that share a target. Holding one out would leak a `_rev` input."""
        sources = {target: key for key, targets in self._candidates.items() for target in targets}
        shared = {
            target
            for sample in samples
            if (key := sources.get(target := hash(sample["targets"])))
            and key != _key(sample[self._side])
        }
        return {key for key, targets in self._candidates.items() if not shared.isdisjoint(targets)}


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=_KEY_BYTES).digest()


def _unpack(digits: str) -> set[bytes]:
    keys = bytes.fromhex(digits)
    return {keys[start : start + _KEY_BYTES] for start in range(0, len(keys), _KEY_BYTES)}
