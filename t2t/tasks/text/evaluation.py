"""Measures the text that a model decodes."""

import functools
import itertools
from collections.abc import Sequence

from t2t import settings
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.loaded_model import LoadedModel
from t2t.metrics.corpus import TEXT_METRICS
from t2t.metrics.tokenizers import Scripts
from t2t.pipeline.examples import Split

_REFERENCES_FOR_TOKENIZER = 10_000


class TextEvaluator:
    """Decodes greedily, unless `decode_overrides` or gin say otherwise."""

    def __init__(
        self, decoder: LoadedModel, names: Sequence[str], split: Split, decode_overrides: str
    ) -> None:
        self.names = names
        self.headline: str | None = names[0]
        self._decoder, self._split = decoder, split
        self._options = decode_hparams(decode_overrides, return_beams=False)
        given = decode_overrides + str(list(settings.gin_decode_hparams()))
        if "beam_size" not in given:
            self._options.beam_size = 1

    @functools.cached_property
    def tokenizers(self) -> dict[str, str]:
        """They do not depend on how many examples an evaluation decodes."""
        examples = itertools.islice(self._split.unpacked_examples(), _REFERENCES_FOR_TOKENIZER)
        scripts = Scripts.of(self._decoder.text(one["targets"], self._options) for one in examples)
        return {name: TEXT_METRICS[name].choose_tokenizer(scripts) for name in self.names}

    def measure(self, most_examples: int | None) -> dict[str, float]:
        examples = list(itertools.islice(self._split.unpacked_examples(), most_examples))
        sources = [example["inputs"].tolist() for example in examples]
        found = self._decoder.decode_ids(sources, self._options, quiet=True)
        outputs = [hypotheses[0].text for hypotheses in found]
        references = [self._decoder.text(example["targets"], self._options) for example in examples]
        return {
            name: TEXT_METRICS[name](outputs, references, tokenizer)
            for name, tokenizer in self.tokenizers.items()
        }

    def record_samples(self, step: int, count: int) -> None:
        """t2t-decoder shows the outputs."""
