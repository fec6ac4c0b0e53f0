"""The signatures of a model of text: Examples to ids, and strings to strings."""

import dataclasses

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.exporting import graph_requests
from t2t.exporting.graph_requests import BYTES_PER_ID
from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.encoders import GraphEncoder, in_graph
from t2t.exporting.graph_text.rows import Rows
from t2t.exporting.saved_model import Signatures
from t2t.hparams import HParams
from t2t.inference import limits, parsing, purpose, source_prefix
from t2t.models.model import Model
from t2t.tasks.text.fixed_search import FixedSearch
from t2t.tensors import Features, Tensor
from t2t.text import truncation
from t2t.text.wordpiece_encoder import WordPieceEncoder

_MAX_BYTES_OF_A_PAIR = 2**20


class TextSignatures:
    """Reads text. A subclass supplies `predict`, and the response of each signature."""

    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        self.run, self.model, self.options = run, model, options
        self.feature = "inputs" if run.task.has_inputs else "targets"
        self.limit = limits.input_limit(options, run)
        self.encoders: dict[str, GraphEncoder] = {}
        self._cuts = limits.cuts_inputs(options, run)
        self._takes_pairs = isinstance(run.encoders.get("inputs"), WordPieceEncoder)
        specs = [
            tf.TensorSpec([None, None], tf.int32),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None], tf.bool),
        ]
        # One function, which is traced and stored once for both signatures.
        self._traced = tf.function(self.predict, specs, autograph=False)

    @classmethod
    def build(cls, run: Experiment, model: Model, options: HParams) -> Signatures:
        served = cls(run, model, options)
        try:
            served.encoders = _graph_encoders(run, served.feature)
        except NotImplementedError as reason:
            note = f"There is no signature text, as {reason}. Clients or t2t-server must encode."
            return dataclasses.replace(Signatures.of_strings(served.from_examples), notes=(note,))
        return Signatures.of_strings(served.from_examples, text=served.from_texts)

    def predict(self, sources: Tensor, lengths: Tensor, wanted: Tensor) -> Tensor:
        """Takes inputs with their EOS, or prompts. It may skip the rows that are not `wanted`."""
        raise NotImplementedError

    def from_examples(self, examples: Tensor) -> Features:
        raise NotImplementedError

    def from_texts(self, texts: Tensor) -> Features:
        raise NotImplementedError

    def _encode(self, texts: Tensor) -> tuple[Rows, Tensor]:
        """Returns the ids, and which texts are more than white space."""
        if not self._cuts:
            texts = graph_requests.valid_texts(texts, self.limit)
        elif self._takes_pairs:  # The second text may begin anywhere.
            max_ids = max(self.limit, _MAX_BYTES_OF_A_PAIR // BYTES_PER_ID)
            texts = graph_requests.valid_texts(texts, max_ids)
        else:  # Drop the bytes whose ids would be cut anyway.
            max_bytes = min(BYTES_PER_ID * self.limit, tf.int32.max)
            excess = tf.maximum(tf.strings.length(texts) - max_bytes, 0)
            starts = 0 * excess if self.run.task.has_inputs else excess
            texts = rows.valid_utf8(tf.strings.substr(texts, starts, 0 * starts + max_bytes))
        stripped = rows.strip(texts)
        source = self._prefixed(stripped) if self.run.task.has_inputs else texts
        return self.encoders[self.feature].encode(source), stripped != ""

    def _prefixed(self, texts: Tensor) -> Tensor:
        """Does what `source_prefix.separate` does."""
        usual = source_prefix.default(self.options, self.run)
        known = [usual] if self.options.source_prefix else self.run.source_prefixes
        if not any(known):
            return texts
        starts = [one.encode() for one in known if one]
        has_one = tf.reduce_any([tf.strings.substr(texts, 0, len(one)) == one for one in starts], 0)
        if usual is None:
            message = f"Start each text with one of {', '.join(map(repr, known))}, unlike"
            rows.refuse(texts, ~has_one & (texts != ""), message)
        return tf.where(has_one, texts, (usual or "") + texts)

    def _predict(self, ids: Rows, wanted: Tensor) -> Tensor:
        """Checks the ids, fits them as `limits.cut` does, and ends inputs with an EOS."""
        has_inputs = self.run.task.has_inputs
        ids = graph_requests.within_vocabulary(ids, self.run.task.vocab_sizes[self.feature])
        if not self._cuts:
            ids = graph_requests.within_limit(ids, self.limit)
        elif not has_inputs:
            ids = ids.select(tf.gather(ids.lengths(), ids.row_ids) - ids.columns() < self.limit)
        elif not self._takes_pairs:
            ids = ids.select(ids.columns() < self.limit - 1)
        lengths = ids.lengths() + int(has_inputs)
        sources = ids.padded(graph_requests.longest(lengths))
        if has_inputs:
            sources = graph_requests.with_eos(sources, lengths - 1)
        if self._cuts and self._takes_pairs:
            sources = truncation.longest_first_batch(sources, self.limit)
        return self._traced(sources, tf.minimum(lengths, self.limit), wanted)


class SearchSignatures(TextSignatures):
    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        options = options.replace(extra_length=limits.extra_length(options, run))
        super().__init__(run, model, options)
        self._fixed = FixedSearch(model, options, self.limit)
        # An empty prompt asks a language model for a free sample. Anything else empty stays so.
        self._keeps_empty = not run.task.has_inputs and self._fixed.search.temperature > 0

    def predict(self, sources: Tensor, lengths: Tensor, wanted: Tensor) -> Tensor:
        if not (self.encoders and purpose.parses(self.run)):
            return self._fixed.decode(sources, lengths, wanted)
        closers = parsing.Labels.of(self.run).closers
        self._fixed.search = dataclasses.replace(self._fixed.search, closers=closers)
        ids = Rows.where(sources, tf.sequence_mask(lengths - 1, tf.shape(sources)[1]))
        marks = tf.strings.regex_replace(self.encoders["inputs"].decode(ids), r"\s*\S+\s*", "x")
        return self._fixed.decode(sources, lengths, wanted, tf.strings.length(marks))

    def from_examples(self, examples: Tensor) -> Features:
        ids, key = graph_requests.parse_ids(examples, self.feature)
        found = self._predict(ids, (ids.lengths() > 0) | self._keeps_empty)
        # Tensor2Tensor's beam search gave int32, and its other searches int64.
        dtype = tf.int32 if self._fixed.search.beam_size > 1 else tf.int64
        outputs = tf.ensure_shape(tf.cast(found.ids, dtype), [None, self._fixed.hypotheses, None])
        return key | self._response(outputs, found.scores)

    def from_texts(self, texts: Tensor) -> Features:
        ids, has_text = self._encode(texts)
        wanted = has_text | self._keeps_empty
        found = self._predict(ids, wanted)
        width = tf.shape(found.ids)[2]
        present = tf.sequence_mask(tf.where(wanted[:, None], found.lengths, 0), width)
        answers = Rows.where(*(tf.reshape(one, [-1, width]) for one in (found.ids, present)))
        outputs = tf.reshape(self._decode(answers), [-1, self._fixed.hypotheses])
        return self._response(outputs, found.scores)

    def _decode(self, ids: Rows) -> Tensor:
        if self.options.identity_output:
            return ids.with_values(tf.strings.as_string(ids.values)).spaced()
        if not self.options.skip_eos_postprocess:
            ids = graph_requests.before_eos(ids)
        return self.encoders["targets"].decode(graph_requests.without_padding(ids))

    def _response(self, outputs: Tensor, scores: Tensor) -> Features:
        """Drops the axis of hypotheses if there is only one."""
        if self._fixed.hypotheses > 1:
            return {"outputs": outputs, "scores": scores}
        return {"outputs": outputs[:, 0], "scores": scores[:, 0]}


def _graph_encoders(run: Experiment, source: str) -> dict[str, GraphEncoder]:
    needed = (
        {source} if run.task.is_classification or run.task.is_regression else {source, "targets"}
    )
    if missing := {source, "targets"} - run.encoders.keys():
        raise NotImplementedError(f"the problem has no encoder for {min(missing)}")
    # Features with one vocabulary share its tables.
    fingerprints = {name: run.fingerprints[f"{name} vocabulary"] for name in sorted(needed)}
    features = {fingerprint: name for name, fingerprint in fingerprints.items()}
    built = {one: in_graph(run.encoders[name]) for one, name in features.items()}
    return {name: built[fingerprint] for name, fingerprint in fingerprints.items()}
