"""`parallel_text`: the user's own pairs of sentences, from two files or from one table."""

from typing import Any

from t2t import registry
from t2t.data_generators import text_files
from t2t.data_generators.own_files import table_samples
from t2t.data_generators.own_files.own_text import OwnTextProblem, Rereadable
from t2t.data_generators.text2text import Samples
from t2t.errors import UserError
from t2t.hparams import HParams


@registry.register_problem
class ParallelText(OwnTextProblem):
    """Line n of `target` translates line n of `source`. Or each row of `pairs` holds both."""

    default_model = "transformer"
    default_hparams_set = "transformer_multi30k"
    datagen_options = (
        *OwnTextProblem.datagen_options,
        *("target", "dev_target", "pairs", "dev_pairs", "columns"),
        *("separate_vocabs", "target_vocab_file"),
    )

    target: str | None = None
    dev_target: str | None = None
    pairs: str | None = None
    dev_pairs: str | None = None
    columns: str | None = None
    separate_vocabs: bool = False
    target_vocab_file: str | None = None

    _usage = "--source=FILE --target=FILE"
    _unit = "source sentences"

    def source_files(self, tmp_dir: str) -> list[str]:
        if self.pairs and (self.source or self.target):
            raise UserError("Give --pairs, or else --source and --target, but not both.")
        if not (self.pairs or (self.source and self.target)):
            raise UserError(
                f"{self.name} needs --source and --target, two files of aligned lines, or --pairs, "
                "a TSV, CSV, Excel, JSON Lines or TMX file."
            )
        if bool(self.dev_source) != bool(self.dev_target):
            raise UserError("Give both --dev_source and --dev_target, or neither.")
        if self.dev_pairs and self.dev_source:
            raise UserError(
                "Give --dev_pairs, or else --dev_source and --dev_target, but not both."
            )
        if self.columns and not (self.pairs or self.dev_pairs):
            raise UserError("--columns chooses from the table that --pairs names.")
        dev_files = [self.dev_source, self.dev_target, self.dev_pairs]
        return self._readable_files([self.source, self.target, self.pairs, *dev_files])

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        super().hparams(defaults, model_hparams)
        if self._encoders["inputs"] is not self._encoders["targets"]:
            # Otherwise two vocabularies of the same size would share their embeddings.
            for key in ("shared_embedding", "shared_embedding_and_softmax_weights"):
                if model_hparams.get(key):
                    model_hparams.set_hparam(key, False)

    @property
    def _dev_flags(self) -> str:
        return "--dev_pairs" if self.pairs else "--dev_source and --dev_target"

    @property
    def _given_vocabularies(self) -> dict[str, str | None]:
        if self.separate_vocabs or self.target_vocab_file:
            return {"inputs": self.vocab_file, "targets": self.target_vocab_file}
        return super()._given_vocabularies

    def _open(self) -> tuple[Samples, Samples | None]:
        table, dev_table = table_samples.open_tables(
            self.pairs, self.dev_pairs, ("inputs", "targets"), self.columns, self.encoding
        )
        train = self._samples(table, self.pairs, self.source, self.target)
        if not (self.dev_pairs or self.dev_source):
            return train, None
        return train, self._samples(dev_table, self.dev_pairs, self.dev_source, self.dev_target)

    def _samples(self, table: Samples | None, pairs: Any, source: Any, target: Any) -> Samples:
        def read() -> Samples:
            samples = table or text_files.paired_samples(source, target, self.encoding)
            return text_files.without_empty_sides(samples, pairs or source)

        holders = f"{pairs} holds" if pairs else f"{source} and {target} hold"
        return Rereadable(read, f"{holders} no pair of texts.")
