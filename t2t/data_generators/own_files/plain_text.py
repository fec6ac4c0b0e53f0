"""`plain_text`: a language model of the user's own text, from a file or a folder of files."""

import logging
import os
import re
from collections.abc import Iterator
from typing import Any

from t2t import registry
from t2t.data_generators import array_ops, text_files
from t2t.data_generators.engine import session
from t2t.data_generators.own_files.own_text import OwnTextProblem, Rereadable
from t2t.data_generators.text2text import Samples, Text2SelfProblem
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files, lines
from t2t.tensors import Features

logger = logging.getLogger(__name__)

# Hidden files, and what datagen writes if the data folder lies in the source folder.
_IGNORED = re.compile(r"\.|__MACOSX$|vocab\.plain_text\.|plain_text[-.](train-|dev-|manifest\.)")


@registry.register_problem
class PlainText(OwnTextProblem, Text2SelfProblem):
    """Each line is an example. The model reads a line over `max_length` in several pieces."""

    default_model = "transformer"
    default_hparams_set = "transformer_small_text"

    _usage = "--source=FILE_OR_FOLDER"
    _unit = "lines"

    def source_files(self, tmp_dir: str) -> list[str]:
        if not self.source:
            raise UserError(f"{self.name} needs --source, a text file or a folder of them.")
        train, dev = self._paths()
        return self._readable_files([*train, *dev])

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Any:
        whole = super().preprocess_example(example, mode, hparams)
        length = hparams.get("max_length") or hparams.get("batch_size")
        if mode == "infer" or not length or not isinstance(whole, dict):
            return whole
        ids = whole["targets"]
        ops = array_ops.of(ids)
        return ops.map_range(ops.size(ids), length, lambda at: {"targets": ids[at : at + length]})

    def _open(self) -> tuple[Samples, Samples | None]:
        train, dev = self._paths()
        for folder, paths in [(self.source, train), (self.dev_source, dev)]:
            if folder and files.is_dir(folder):
                logger.info("Reading %s text files in %s.", f"{len(paths):,}", folder)
                if others := sorted(set(_files_in(folder)) - set(self._text_files(folder))):
                    logger.info("Leaving out %d with no text, such as %s.", len(others), others[0])
        dev_samples = self._samples(dev, self.dev_source) if self.dev_source else None
        return self._samples(train, self.source), dev_samples

    def _samples(self, paths: list[str], source: str | None) -> Samples:
        def read() -> Iterator[dict[str, Any]]:
            for path in paths:
                samples = text_files.aligned_samples(self.encoding, targets=path)
                yield from session.without_skipped(samples, lambda s: s["targets"], path, "blank")

        return Rereadable(read, f"{source} holds no text.")

    def _paths(self) -> tuple[list[str], list[str]]:
        """The files to train on and the dev files, which may lie among the former."""
        train, dev = (self._text_files(path) for path in (self.source, self.dev_source))
        if self.source and files.is_dir(self.source):
            taken = set(map(files.canonical, dev))
            train = [path for path in train if files.canonical(path) not in taken]
        return train, dev

    def _text_files(self, path: str | None) -> list[str]:
        if not path or not files.is_dir(path):
            return [path] if path else []
        return [one for one in _files_in(path) if lines.is_text(one, self.encoding)]


def _files_in(folder: str) -> list[str]:
    def is_wanted(path: str) -> bool:
        return not any(map(_IGNORED.match, path.removeprefix(folder).split(os.sep)))

    return list(filter(is_wanted, files.walk(folder)))
