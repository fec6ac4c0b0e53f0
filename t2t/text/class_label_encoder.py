"""Names of classes as their indices."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from t2t.errors import UserError, did_you_mean
from t2t.io.files import PathLike
from t2t.text.text_encoder import TextEncoder, placeholder, read_tokens


class ClassLabelEncoder(TextEncoder):
    """Numbers labels from 0, in the order of a list or of a file's lines. No id is reserved."""

    def __init__(
        self, class_labels: Iterable[str] | None = None, class_labels_fname: PathLike | None = None
    ) -> None:
        super().__init__(num_reserved_ids=0)
        if class_labels_fname:
            class_labels = read_tokens(class_labels_fname)
        self._class_labels = [] if class_labels is None else list(class_labels)
        if not self._class_labels:
            raise UserError("ClassLabelEncoder needs class_labels or a class_labels_fname.")

    @property
    def vocab_size(self) -> int:
        return len(self._class_labels)

    def encode(self, s: str) -> Any:
        """Returns the label's index: one integer, where other encoders return a list."""
        try:
            return self._class_labels.index(s)
        except ValueError:
            hint = did_you_mean(str(s), map(str, self._class_labels))
            raise UserError(f"{s!r} is not one of the {self.vocab_size} labels.{hint}") from None

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        """Returns the label of an index, which may come alone or in a list or an array."""
        return " ".join(map(str, self.decode_list(np.ravel(ids))))

    def decode_list(self, ids: Iterable[int]) -> list[str]:
        labels = self._class_labels
        return [labels[i] if 0 <= i < len(labels) else placeholder(i) for i in map(int, ids)]


class OneHotClassLabelEncoder(ClassLabelEncoder):
    """Encodes a label as a vector that is `on_value` at its index."""

    def encode(self, label_str: str, on_value: int = 1, off_value: int = 0) -> list[int]:
        index = super().encode(label_str)
        return [on_value if i == index else off_value for i in range(self.vocab_size)]

    def decode(self, ids: Any, strip_extraneous: bool = False) -> str:
        return super().decode(np.flatnonzero(np.ravel(ids) == 1)[:1])
