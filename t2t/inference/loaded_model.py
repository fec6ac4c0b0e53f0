"""A trained model that takes and returns text."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import (
    batching,
    limits,
    marked_texts,
    paragraphs,
    purpose,
)
from t2t.inference.alignments import Aligner, Link
from t2t.inference.decode_hparams import CONSTRAINTS, DEFAULTS, decode_hparams
from t2t.inference.encoding import Encoding
from t2t.inference.engine import Engine, Search
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.prefixes import Prefix
from t2t.inference.writer import Writer
from t2t.text.text_encoder import EOS_ID, PAD_ID, strip_ids

if TYPE_CHECKING:
    from t2t.pipeline.examples import Split


class Attention(NamedTuple):
    """The attention of one example."""

    inputs: list[int]  # With their EOS. Empty for a language model.
    targets: list[int]  # All that the decoder predicts, a prompt included.
    output: str
    # Those of `encoder`, `decoder` and `cross` that exist: each layer's [heads, queries, keys].
    weights: dict[str, list[np.ndarray]]


class LoadedModel:
    """What `t2t.load` returns. Keyword options are the decode hparams of docs/decoding.md.

    This class decodes and classifies text. Other kinds of task subclass it.
    """

    purpose = ""  # What a subclass does instead, for messages: "This model predicts frames."
    writes_lines = True  # Otherwise t2t-decoder writes a file per output.
    is_quiet = False  # Whether to show neither progress nor warnings about single lines.

    def __init__(self, experiment: Experiment, engine: Engine, step: int) -> None:
        self.step = step
        self.experiment = experiment
        # The problem's decode hparams, or those that an export was written with.
        self.defaults: dict[str, Any] = dict(experiment.task.decode_hparams)
        self.engine = engine
        self.encoding = Encoding(experiment)

    @classmethod
    def of_models(
        cls, run: Experiment, models: Sequence[Any], step: int, use_xla: bool = False
    ) -> Self:
        from t2t.inference.keras_engine import KerasEngine  # CTranslate2 does without.

        return cls(run, KerasEngine(models, use_xla), step)

    def decode(
        self, inputs: Iterable[str], *, prefixes: Iterable[str] | None = None, **options: Any
    ) -> list[str]:
        """Returns the best output, a prompt's continuation or the likeliest label, for each text.

        With `prefixes`, each output starts with its prefix.
        """
        options = {**options, "return_beams": False}
        if options.get("return_token_scores"):
            raise UserError("In Python, the tokens' scores come from model.nbest.")
        return [found[0].text for found in self.nbest(inputs, prefixes=prefixes, **options)]

    def nbest(
        self, inputs: Iterable[str], *, prefixes: Iterable[str] | None = None, **options: Any
    ) -> list[list[Hypothesis]]:
        """Returns `beam_size` hypotheses or samples, or all classes, for each text."""
        settings = decode_hparams("", self.defaults, **{"return_beams": True, **options})
        if settings.return_alignments:
            raise UserError("In Python, alignments come from model.align(inputs, outputs).")
        self.check(settings)
        given = None if prefixes is None else _texts(prefixes)
        return self.decode_texts(_texts(inputs), given, settings)

    def score(self, inputs: Iterable[str], targets: Iterable[str] | None = None) -> list[float]:
        """Returns the log-probability of each target with its EOS.

        A language model takes the texts alone, or prompts and their continuations.
        """
        sources = _texts(inputs)
        if targets is None:
            if self.experiment.task.has_inputs:
                raise UserError("This model scores targets given inputs: score(inputs, targets).")
            sources, targets = [""] * len(sources), sources
        scored = self.score_texts(sources, _texts(targets), decode_hparams("", self.defaults))
        return [total for total, _ in scored]

    def align(
        self, inputs: Iterable[str], outputs: Iterable[str], **options: Any
    ) -> list[list[Link]]:
        """Returns a pair (input word, output word) for each word of each output.

        Words are those of `str.split`, counted from 0. Outputs need not be the model's own.
        """
        sources, settings = _texts(inputs), decode_hparams("", self.defaults, **options)
        return self.aligner().align(sources, _texts(outputs), settings, range(len(sources)))

    # The rest serves t2t's commands, and may change.

    @property
    def searches(self) -> bool:
        """Whether it writes its outputs token by token."""
        return not (self.purpose or self.experiment.task.is_classification)

    def check(self, options: HParams) -> None:
        """Refuses the constraints that this model cannot honour."""
        task = self.experiment.task
        asked = [key for key in CONSTRAINTS if (options.get(key) or DEFAULTS[key]) != DEFAULTS[key]]
        if asked and not self.searches:
            raise UserError(f"{asked[0]} is for models that write a text, token by token.")
        for key in ("glossary", "keep_markup"):
            if options.get(key) and (
                purpose.parses(self.experiment) or not task.has_inputs or task.shapes
            ):
                raise UserError(f"{key} is for models that translate an input text.")
        search = Search.of(options, self.experiment.hparams)
        if options.glossary and (search.temperature or options.force_decode_length):
            raise UserError(
                "A glossary needs beam search, without sampling or force_decode_length."
            )

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        if prefixes is not None and self.experiment.task.is_classification:
            raise UserError("A classifier takes no prefixes.")
        if prefixes is not None and len(prefixes) != len(texts):
            raise UserError(f"There are {len(texts)} inputs and {len(prefixes)} prefixes.")
        if (terms := options.glossary) and terms.is_per_line and len(terms.tables) != len(texts):
            raise UserError(f"There are {len(texts)} inputs and {len(terms.tables)} glossaries.")
        return self.decode_parsed(texts, prefixes or [""] * len(texts), options, None, {})

    def decode_parsed(
        self,
        texts: Sequence[str],
        prefixes: Sequence[str],
        options: HParams,
        parsed: Sequence[marked_texts.Parts] | None,
        known: Mapping[str, paragraphs.Paragraph],
    ) -> list[list[Hypothesis]]:
        """Takes what a caller has found already: the texts' markup, and bare texts' sentences."""
        decode_bare = functools.partial(self._decode_sentences, options, known)
        return marked_texts.decode(
            texts, prefixes, options, self.experiment, decode_bare, self.aligner, parsed
        )

    def decode_ids(
        self,
        sources: Sequence[list[int]],
        options: HParams,
        forced: Sequence[Prefix] | None = None,
        lines: Sequence[int] | None = None,
        quiet: bool = False,
        texts: Sequence[str] | None = None,
    ) -> list[list[Hypothesis]]:
        """`sources` are inputs with their EOS, or prompts. `lines` number them, from 0.

        `texts` are the inputs as they were typed, which the vocabulary may not spell exactly.
        """
        self.check(options)
        run, quiet = self.experiment, quiet or self.is_quiet
        forced = forced or [Prefix()] * len(sources)
        lines = lines or range(len(sources))
        extra = limits.extra_length(options, run)
        requests = [
            self.encoding.request(source, prefix.ids, extra, options.min_length)
            for source, prefix in zip(sources, forced, strict=True)
        ]
        if run.task.is_classification:
            rows = batching.run_requests(
                self.engine, self.engine.classify, requests, options, quiet=quiet
            )
            return [self._ranked_classes(row, options) for row in rows]
        return self.writer.write(requests, forced, lines, texts, options, quiet)

    def score_texts(
        self, sources: Sequence[str], targets: Sequence[str], options: HParams
    ) -> list[tuple[float, int]]:
        """Returns each target's log-probability and its number of tokens."""
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources)} inputs and {len(targets)} targets.")
        lines = range(len(sources))
        encoded = self.encoding.sources(sources, lines, options, is_scoring=True)
        requests = [self.encoding.request(source) for source in encoded]
        ids = [self.encoding.ids("targets", text, line) for line, text in enumerate(targets)]
        self.encoding.check_targets(ids, lines, options)
        self.encoding.check_positions(
            [r.prefix + t for r, t in zip(requests, ids, strict=True)], lines
        )
        ids = ids if self.experiment.task.is_classification else [[*one, EOS_ID] for one in ids]
        totals = batching.run_with_targets(self.engine.score, requests, ids, options)
        return list(zip(totals, map(len, ids), strict=True))

    @functools.cached_property
    def writer(self) -> Writer:
        return Writer(self.experiment, self.encoding, self.engine, self.text)

    def aligner(self) -> Aligner:
        if self.purpose:
            raise UserError(f"Alignments link the words of two texts. This model {self.purpose}.")
        return Aligner(self.experiment, self.encoding, self.engine)

    def attend(self, text: str, target: str | None, options: HParams, limit: int) -> Attention:
        """Runs the model over `target`, or over its own output, of at most `limit` tokens."""
        if self.purpose:
            raise UserError(
                "The attention view shows models of text that write an output or a label. "
                f"This model {self.purpose}."
            )
        [source] = self.encoding.sources([text], [0], options)
        _check_length("input", len(source), limit)
        request = self.encoding.request(source)
        if self.experiment.task.is_classification:
            if target is not None:
                raise UserError("A classifier's attention does not depend on a target. Give none.")
            ids, output = [0], self.decode_ids([source], options)[0][0].text
        elif target is None:
            [[found, *_]] = self.decode_ids([source], options.replace(identity_output=True))
            ids = list(map(int, found.text.split()))  # The output's text may encode otherwise.
            output = self.text(ids, options)
        else:
            ids, output = [*self.encoding.ids("targets", target, 0), EOS_ID], target
        _check_length("output", len(request.prefix + ids), limit)
        batch = self.engine.attention([request], [ids])
        # The engine may have padded both sides. BERT reads [CLS] before its input.
        read = len(request.inputs) + limits.fits_inputs_itself(self.experiment)
        written = len(request.prefix + ids)
        sizes = {"encoder": (read, read), "cross": (written, read), "decoder": (written, written)}
        weights = {
            kind: [layer[0, :, :queries, :keys] for layer in batch[kind]]
            for kind, (queries, keys) in sizes.items()
            if kind in batch
        }
        return Attention(request.inputs, request.prefix + ids, output, weights)

    def text(self, ids: Iterable[int], options: HParams, feature: str = "targets") -> str:
        ids = [int(id_) for id_ in ids]
        if options.identity_output:
            return " ".join(map(str, ids))
        if self.experiment.task.is_classification and feature == "targets":
            return str(self.encoding.encoder(feature).decode(ids))
        if EOS_ID in ids and not options.skip_eos_postprocess:
            ids = ids[: ids.index(EOS_ID)]
        return self.encoding.encoder(feature).decode(strip_ids(ids, [PAD_ID]))

    def split(self, name: str, **changes: Any) -> "Split":
        """Returns a split of the run's data, read with these changes to the hparams."""
        from t2t.pipeline.examples import Split

        run, hparams = self.experiment, self.experiment.hparams.replace(**changes)
        return Split(run.problem, run.task, hparams, run.data_dir or "", name)

    def _decode_sentences(
        self,
        options: HParams,
        known: Mapping[str, paragraphs.Paragraph],
        texts: Sequence[str],
        prefixes: Sequence[str],
        lines: Sequence[int],
    ) -> list[list[Hypothesis]]:
        task = self.experiment.task
        # An empty prompt asks a language model for a free sample. Anything else empty stays so.
        is_sampling = Search.of(options, self.experiment.hparams).temperature > 0
        keeps_empty = not task.has_inputs and is_sampling
        parts = {
            n: known[text]
            if text in known and not prefixes[n]
            else paragraphs.prefixed_sentences(text, options, self.experiment, prefixes[n])
            for n, text in enumerate(texts)
            if text.strip() or keeps_empty
        }
        # From here on, each list has an item per sentence. `numbers` holds its line.
        numbers = [lines[n] for n, one in parts.items() for _ in one.sentences]
        sentences = [sentence for one in parts.values() for sentence in one.sentences]
        starts = [start for one in parts.values() for start in one.prefixes]
        forced = [self.encoding.prefix(*pair) for pair in zip(starts, numbers, strict=True)]
        self.encoding.check_targets([one.ids for one in forced], numbers, options)
        if task.has_inputs:
            sources = self.encoding.sources(sentences, numbers, options)
        else:
            sources, forced = self.encoding.prompts(sentences, forced, numbers, options)

        found = iter(self.decode_ids(sources, options, forced, numbers, texts=sentences))
        results = [[NO_OUTPUT] for _ in texts]
        for n, one in parts.items():
            results[n] = one.join([next(found) for _ in one.sentences], is_sampling)
        return results

    def _ranked_classes(self, probabilities: np.ndarray, options: HParams) -> list[Hypothesis]:
        real = probabilities[: self.experiment.task.vocab_sizes["targets"]]
        ranked = np.argsort(-real, kind="stable")[: None if options.return_beams else 1]
        return [Hypothesis(self.text([label], options), float(real[label])) for label in ranked]


def _texts(texts: Iterable[str]) -> list[str]:
    listed = [] if isinstance(texts, str | bytes) else list(texts)
    if isinstance(texts, str | bytes) or not all(isinstance(text, str) for text in listed):
        raise UserError('Give a list of strings, such as ["A dog runs."].')
    return listed


def _check_length(side: str, tokens: int, limit: int) -> None:
    if tokens > limit:
        raise UserError(f"The {side} has {tokens} tokens, and the view shows at most {limit}.")
