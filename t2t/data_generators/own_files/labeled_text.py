"""`labeled_text`: the user's own texts, or pairs of them, each with one label, from a table."""

import collections
import functools
import logging
import os
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from t2t import registry
from t2t.data_generators.engine import manifest, session
from t2t.data_generators.engine.session import format_counts
from t2t.data_generators.own_files import table_samples
from t2t.data_generators.own_files.own_text import OwnTextProblem, Rereadable
from t2t.data_generators.text2text import Samples
from t2t.data_generators.text_problems import Text2ClassProblem
from t2t.errors import UserError
from t2t.io import files
from t2t.text.text_encoder import read_tokens, write_vocabulary

logger = logging.getLogger(__name__)

_FEW_LABELS = 10
_MAX_LABELS = 100_000
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,18})(\.0*)?")
_SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]+[eE]\+0[0-9]")  # As numpy.savetxt writes numbers.
_ITEM = re.compile(r"""'[^']*'|"[^"]*"|[0-9]++""")
_LIST = re.compile(rf"\[((?:{_ITEM.pattern})[, ]*)*\]")  # As pandas writes a list into a cell.


@registry.register_problem
class LabeledText(OwnTextProblem, Text2ClassProblem):
    """Labels are any words or numbers. The data folder lists them in the order of their ids."""

    default_model = "transformer_encoder"
    default_hparams_set = "transformer_labels"
    datagen_options = (*OwnTextProblem.datagen_options, "columns")

    columns: str | None = None

    def source_files(self, tmp_dir: str) -> list[str]:
        if not self.source:
            raise UserError(
                f"{self.name} needs --source, a TSV, CSV, Excel or JSON Lines file of texts and "
                "labels."
            )
        return self._readable_files([self.source, self.dev_source])

    @property
    def num_classes(self) -> int:
        return self.get_feature_encoders()["targets"].vocab_size

    def class_labels(self, data_dir: str) -> list[str]:
        return read_tokens(self._labels(data_dir))

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return Text2ClassProblem.feature_encoders(self, data_dir)

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        self._labels_path = self._labels(data_dir)
        super().generate_data(data_dir, tmp_dir, task_id)
        logger.info("%s labels: %s.", f"{len(self._counts):,}", format_counts(self._counts))

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        ids = {label: id_ for id_, label in enumerate(self.class_labels(data_dir))}
        for sample in super().generate_encoded_samples(data_dir, tmp_dir, dataset_split):
            yield {"inputs": sample["inputs"], "targets": [ids[sample["label"]]]}

    def _labels(self, data_dir: str) -> str:
        return os.path.join(data_dir, f"vocab.{self.dataset_filename()}.labels")

    def _kept_for_training(self) -> Iterable[str]:
        return self._first_texts.values()

    def _open(self) -> tuple[Samples, Samples | None]:
        self._has_pairs = (self.columns or "").count(",") == 2
        features = ("inputs", "second", "label") if self._has_pairs else ("inputs", "label")
        table, dev_table = table_samples.open_tables(
            self.source, self.dev_source, features, self.columns, self.encoding
        )
        self._classes: dict[str, str] = {}
        train = self._samples(table, self.source)
        self._classes = self._merge_spellings(train)
        return train, dev_table and self._samples(dev_table, self.dev_source)

    def _samples(self, table: Any, path: Any) -> Samples:
        def read() -> Samples:
            samples, reason = map(self._normalized, table), "without a text or a label"
            return session.without_skipped(samples, _is_complete, path, reason)

        return Rereadable(read, f"{path} holds no text with a label.")

    def _normalized(self, sample: dict[str, Any]) -> dict[str, Any]:
        label = _label(sample["label"])
        known = self._classes.get(label) or self._classes.get(_folded(label))
        sample["label"] = label and (known or label)
        if self._has_pairs:
            pair = [text.replace("\t", " ") for text in (sample["inputs"], sample.pop("second"))]
            sample["inputs"] = "\t".join(pair) if all(pair) else ""
        return sample

    def _check_splits(self) -> None:
        self._count_labels()
        self._store_labels()
        if (dev := self._dev) is None:
            return
        labels = (sample["label"] for sample in dev)
        unknown = collections.Counter(label for label in labels if label not in self._counts)
        if unknown:
            logger.info(
                "%s has labels that training lacks. Their rows count as wrong in the accuracy: %s.",
                *(self.dev_source, format_counts(unknown)),
            )
        session.report_skipped(str(self.dev_source), manifest.UNKNOWN_LABEL, unknown.total())
        self._dev = Rereadable(
            lambda: (sample for sample in dev if sample["label"] in self._counts),
            f"{self.dev_source} holds no text with a label of {self.source}.",
        )

    def _merge_spellings(self, samples: Samples) -> dict[str, str]:
        """Returns the class of each label and folded label. Variants join the most frequent one."""
        counts = collections.Counter[str]()
        for sample in samples:
            counts[sample["label"]] += 1
            if len(counts) > _MAX_LABELS:
                break
        if len(counts) > min(_MAX_LABELS, max(_FEW_LABELS, 0.9 * counts.total())):
            raise UserError(
                f"{self.source} has {len(counts):,} labels in {counts.total():,} rows, such as "
                f"{next(iter(counts))[:40]!r}. Is that the right column? Give --columns=TEXT,LABEL."
            )
        lengths = {len(_ITEM.findall(label)): label for label in counts if _LIST.fullmatch(label)}
        if len(lengths) > 1 and max(lengths) > 1:
            raise UserError(
                f"{self.source} has lists of labels, such as {lengths[max(lengths)][:60]}. Each "
                "row needs one label, since a model gives only one."
            )
        path = self._labels_path
        listed = self.class_labels(os.path.dirname(path)) if files.exists(path) else []
        classes = {label: label for label in listed}
        groups = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
        for label, count in counts.items():
            groups[_folded(label)][label] = count
        for folded, group in groups.items():
            name = max(group, key=lambda label: (label in classes, group[label]))
            if others := [one for one in group if one != name and one not in classes]:
                if len(folded) < 2 and not folded.isdigit():  # Such as the letters a and A.
                    raise UserError(
                        f"Are these labels of {self.source} one class: {format_counts(group)}? "
                        f"If so, spell them alike. If not, list all labels in {path}, one per line."
                    )
                logger.info("These labels are one class, %r: %s.", name, format_counts(group))
            classes |= dict.fromkeys([name, *others], name)
            classes.setdefault(folded, name)
        return classes

    def _count_labels(self) -> None:
        counts = self._counts = collections.Counter[str]()
        self._first_texts: dict[str, str] = {}
        for sample in self._train:
            counts[sample["label"]] += 1
            self._first_texts.setdefault(sample["label"], sample["inputs"])
        if len(counts) < 2:
            raise UserError(
                f"{self.source} has only one label to train on: {format_counts(counts)}. "
                "Check --columns."
            )

    def _store_labels(self) -> None:
        path = self._labels_path
        if not files.exists(path):
            write_vocabulary(path, sorted(self._counts, key=_order))
        elif missing := self._counts.keys() - set(self.class_labels(os.path.dirname(path))):
            raise UserError(f"{path} lacks the label {min(missing)!r}. Add it, or delete the file.")


def _is_complete(sample: dict[str, Any]) -> bool:
    return bool(sample["inputs"] and sample["label"])


@functools.lru_cache(maxsize=4096)
def _label(cell: str) -> str:
    label = " ".join(unicodedata.normalize("NFC", cell).split())
    if _SCIENTIFIC.fullmatch(label) and float(label).is_integer():
        label = str(int(float(label)))
    # Spreadsheets and pandas write 1 as 1.0 in a column that has an empty cell.
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(label)) else label


def _order(label: str) -> tuple[int, int, str]:
    return (0, int(label), label) if _WHOLE_NUMBER.fullmatch(label) else (1, 0, label)


@functools.lru_cache(maxsize=4096)
def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")
