"""The signatures of a model of text: Examples to ids, and strings to strings."""

import functools

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators import truncation
from t2t.export.graph_text import rows
from t2t.export.graph_text.encoders import GraphEncoder, in_graph
from t2t.export.graph_text.rows import Rows
from t2t.export.saved_model import DEFAULT_SIGNATURE, Signature, Signatures
from t2t.hparams import HParams
from t2t.inference import limits
from t2t.models.model import Model
from t2t.tasks.text.fixed_search import FixedSearch, longest
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID, PAD_ID
from t2t.text.wordpiece_encoder import WordPieceEncoder

# A text with more bytes for each id that an input may have is not even encoded.
_BYTES_PER_ID = 64
_BYTES_OF_A_PAIR = 2**20
_KEY = "batch_prediction_key"


def offer(experiment: Experiment, model: Model, options: HParams) -> Signatures:
    served = _Served(experiment, model, options)
    signatures = {DEFAULT_SIGNATURE: Signature(served.from_examples)}
    try:
        encoders = _graph_encoders(experiment, served.feature)
    except NotImplementedError as reason:
        note = f"There is no signature text, as {reason}. Clients or t2t-server must encode."
        return Signatures(signatures, [note])

    text = Signature(lambda texts: served.from_texts(texts, encoders))
    return Signatures(signatures | {"text": text}, [])


def _graph_encoders(experiment: Experiment, source: str) -> dict[str, GraphEncoder]:
    needed = {source} if experiment.task.is_classification else {source, "targets"}
    if missing := {source, "targets"} - experiment.encoders.keys():
        raise NotImplementedError(f"the problem has no encoder for {min(missing)}")
    # Features with one vocabulary share its tables.
    prints = {name: experiment.fingerprints[f"{name} vocabulary"] for name in sorted(needed)}
    owners = {fingerprint: name for name, fingerprint in prints.items()}
    built = {one: in_graph(experiment.encoders[name]) for one, name in owners.items()}
    return {name: built[fingerprint] for name, fingerprint in prints.items()}


class _Served:
    def __init__(self, experiment: Experiment, model: Model, options: HParams) -> None:
        self._experiment = experiment
        self._task = task = experiment.task
        options = options.replace(extra_length=limits.extra_length(options, experiment))
        self._options = options
        self._limit = limits.input_limit(options, experiment)
        self._cuts = limits.cuts_inputs(options, experiment)
        self._takes_pairs = isinstance(experiment.encoders.get("inputs"), WordPieceEncoder)
        self._fixed = fixed = FixedSearch(model, options, self._limit)
        self.feature = "inputs" if task.has_inputs else "targets"
        # An empty prompt asks a language model for a free sample. Anything else empty stays so.
        self._keeps_empty = not task.has_inputs and fixed.search.temperature > 0
        specs = [
            tf.TensorSpec([None, None], tf.int32),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None], tf.bool),
        ]
        # One function, which is traced and stored once for both signatures.
        run = fixed.classify if task.is_classification else fixed.decode
        self._run = tf.function(run, input_signature=specs, autograph=False)

    def from_examples(self, examples: Tensor) -> Features:
        ids, key = parsed_ids(examples, self.feature, is_required=self._task.has_inputs)
        if self._task.is_classification:
            found = self._ranked(self._run(*self._sources(ids), tf.fill([ids.size], True)))
            return found | key | {"outputs": found["outputs"][..., None]}
        found = self._run(*self._sources(ids), (ids.lengths() > 0) | self._keeps_empty)
        # Tensor2Tensor's beam search gave int32, and its other searches int64.
        dtype = tf.int32 if self._fixed.search.beam_size > 1 else tf.int64
        outputs = tf.ensure_shape(tf.cast(found.ids, dtype), [None, self._fixed.hypotheses, None])
        return key | self._shaped(outputs, found.scores)

    def from_texts(self, texts: Tensor, encoders: dict[str, GraphEncoder]) -> Features:
        texts = self._cut_texts(texts) if self._cuts else valid_texts(texts, self._limit)
        stripped = rows.strip(texts)
        ids = encoders[self.feature].encode(stripped if self._task.has_inputs else texts)
        wanted = (stripped != "") | self._keeps_empty
        found = self._run(*self._sources(ids), wanted)

        if self._task.is_classification:
            found = self._ranked(found)
            shown = wanted[:, None] if self._options.return_beams else wanted
            return found | {
                "outputs": tf.where(shown, tf.gather(self._labels, found["outputs"]), ""),
                "classes": tf.tile([self._labels], [tf.size(texts), 1]),
            }
        width = tf.shape(found.ids)[2]
        present = tf.sequence_mask(tf.where(wanted[:, None], found.lengths, 0), width)
        answers = Rows.where(*(tf.reshape(one, [-1, width]) for one in (found.ids, present)))
        outputs = self._texts(answers, encoders["targets"])
        return self._shaped(tf.reshape(outputs, [-1, self._fixed.hypotheses]), found.scores)

    def _cut_texts(self, texts: Tensor) -> Tensor:
        """Drops bytes whose ids would be cut anyway."""
        if self._takes_pairs:  # The second text may begin anywhere.
            return valid_texts(texts, max(self._limit, _BYTES_OF_A_PAIR // _BYTES_PER_ID))
        most = min(_BYTES_PER_ID * self._limit, tf.int32.max)
        excess = tf.maximum(tf.strings.length(texts) - most, 0)
        starts = 0 * excess if self._task.has_inputs else excess
        return rows.valid_utf8(tf.strings.substr(texts, starts, 0 * starts + most))

    def _sources(self, ids: Rows) -> tuple[Tensor, Tensor]:
        """Checks the ids, fits them as `limits.cut` does, and ends inputs with an EOS.

        Returns them and their lengths.
        """
        ids = checked(ids, self._task.vocab_sizes[self.feature])
        if not self._cuts:
            ids = within_limit(ids, self._limit)
        elif not self._task.has_inputs:
            ids = ids.select(tf.gather(ids.lengths(), ids.owners) - ids.columns() < self._limit)
        elif not self._takes_pairs:
            ids = ids.select(ids.columns() < self._limit - 1)
        lengths = ids.lengths() + int(self._task.has_inputs)
        width = longest(lengths)
        sources = ids.padded(width)
        if self._task.has_inputs:
            sources += EOS_ID * tf.one_hot(lengths - 1, width, dtype=tf.int32)
        if self._cuts and self._takes_pairs:
            sources = truncation.longest_first_batch(sources, self._limit)
        return sources, tf.minimum(lengths, self._limit)

    def _texts(self, ids: Rows, encoder: GraphEncoder) -> Tensor:
        if self._options.identity_output:
            return ids.holding(tf.strings.as_string(ids.values)).spaced()
        if not self._options.skip_eos_postprocess:
            ids = _before_eos(ids)
        return encoder.decode(_without_padding(ids))

    def _shaped(self, outputs: Tensor, scores: Tensor) -> Features:
        """Drops the axis of hypotheses if there is only one."""
        if self._fixed.hypotheses > 1:
            return {"outputs": outputs, "scores": scores}
        return {"outputs": outputs[:, 0], "scores": scores[:, 0]}

    def _ranked(self, probabilities: Tensor) -> Features:
        scores, classes = tf.math.top_k(probabilities, self._task.vocab_sizes["targets"])
        if not self._options.return_beams:
            scores, classes = scores[:, 0], classes[:, 0]
        return {"outputs": classes, "scores": scores, "probabilities": probabilities}

    @functools.cached_property
    def _labels(self) -> list[str]:
        encoder = self._experiment.encoders["targets"]
        return [
            str(label if self._options.identity_output else encoder.decode([label]))
            for label in range(self._task.vocab_sizes["targets"])
        ]


def parsed_ids(examples: Tensor, feature: str, is_required: bool) -> tuple[Rows, Features]:
    """Returns each Example's ids before any EOS, and the key that a response repeats."""
    fields = {
        feature: tf.io.VarLenFeature(tf.int64),
        _KEY: tf.io.FixedLenFeature([1], tf.int64, [0]),
    }
    parsed = tf.io.parse_example(examples, fields)
    sparse = parsed[feature]
    ids = Rows(sparse.values, tf.cast(sparse.indices[:, 0], tf.int32), tf.size(examples))
    if is_required:
        fault = f"The feature {feature} is missing or empty in the Example at index"
        rows.refuse(tf.range(ids.size), ids.lengths() == 0, fault)
    return _without_padding(_before_eos(ids)), {_KEY: tf.cast(parsed[_KEY], tf.int32)}


def checked(ids: Rows, size: int) -> Rows:
    """Refuses ids outside a vocabulary of that size, and returns them as int32."""
    is_outside = (ids.values < 0) | (ids.values >= size)
    rows.refuse(ids.values, is_outside, f"An id is outside the vocabulary of {size} ids:")
    # The refusal runs beside what follows, which must not fail first with a worse message.
    inside = tf.where(is_outside, tf.zeros_like(ids.values), ids.values)
    return ids.holding(tf.cast(inside, tf.int32))


def within_limit(ids: Rows, limit: int) -> Rows:
    """Refuses rows that leave no room for an EOS."""
    fault = f"An input has more than the limit of {limit} tokens. Its index is"
    rows.refuse(tf.range(ids.size), ids.lengths() >= limit, fault)
    # The refusal runs beside what follows, which must not run out of memory first.
    return ids.select(tf.gather(ids.lengths() < limit, ids.owners))


def valid_texts(texts: Tensor, most_ids: int) -> Tensor:
    """Refuses texts that are too long to be worth encoding."""
    are_long = tf.strings.length(texts) > min(_BYTES_PER_ID * most_ids, tf.int32.max)
    fault = f"An input has too many bytes for the limit of {most_ids} tokens. Its index is"
    rows.refuse(tf.range(tf.size(texts)), are_long, fault)
    return rows.valid_utf8(tf.where(are_long, "", texts))


def _before_eos(ids: Rows) -> Rows:
    places = tf.range(tf.size(ids.owners))
    ends = tf.where(ids.values == EOS_ID, places, tf.int32.max)
    firsts = tf.math.unsorted_segment_min(ends, ids.owners, ids.size)
    return ids.select(places < tf.gather(firsts, ids.owners))


def _without_padding(ids: Rows) -> Rows:
    """Drops the zeros at the end of each row."""
    places = tf.range(tf.size(ids.owners))
    lasts = tf.math.unsorted_segment_max(
        tf.where(ids.values != PAD_ID, places, -1), ids.owners, ids.size
    )
    return ids.select(places <= tf.gather(lasts, ids.owners))
