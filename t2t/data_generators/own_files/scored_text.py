"""`scored_text`: the user's own texts, each with one number, from a table."""

import re
from typing import Any

from t2t import registry
from t2t.data_generators.engine import session
from t2t.data_generators.own_files import table_cells, table_samples
from t2t.data_generators.own_files.own_text import OwnTextProblem, Rereadable
from t2t.data_generators.text2text import Samples
from t2t.data_generators.text_problems import Text2RealProblem
from t2t.errors import UserError

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


@registry.register_problem
class ScoredText(OwnTextProblem, Text2RealProblem):
    """The table is that of `labeled_text`, with a number in place of the label."""

    datagen_options = (*OwnTextProblem.datagen_options, "columns")
    columns: str | None = None

    def source_files(self, tmp_dir: str) -> list[str]:
        if not self.source:
            raise UserError(f"{self.name} needs --source, a table of texts and numbers.")
        return self._readable_files([self.source, self.dev_source])

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return Text2RealProblem.feature_encoders(self, data_dir)

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        samples = super().generate_encoded_samples(data_dir, tmp_dir, dataset_split)
        return self._with_floats({**one, "targets": float(one["label"])} for one in samples)

    def _open(self) -> tuple[Samples, Samples | None]:
        train, dev = table_samples.open_tables(
            self.source, self.dev_source, ("inputs", "label"), self.columns, self.encoding
        )
        return _scored(train), dev and _scored(dev)


def _scored(table: Any) -> Samples:
    def read() -> Samples:
        reason = "without a text or a number"
        for row in session.without_skipped(table, lambda r: all(r.values()), table.path, reason):
            if row.line == 1 and not table.names and table_cells.could_be_name(row["label"]):
                session.report_skipped(table.path, "taken for a header", 1)
                continue
            row["label"] = row["label"].replace("\u2212", "-")
            if not _NUMBER.fullmatch(row["label"]):
                raise UserError(
                    f"{table.path}, line {row.line}: {row['label'][:40]!r} is not a number such "
                    "as -1234.5. Write it with a decimal point and without a unit, or choose "
                    "another column with --columns=TEXT,NUMBER."
                )
            yield row

    return Rereadable(read, f"{table.path} holds no text with a number.")
