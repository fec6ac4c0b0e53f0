"""The signatures of a model of images."""

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.image_utils import ENCODED, LABEL
from t2t.export.graph_text import rows
from t2t.export.saved_model import DEFAULT_SIGNATURE, Signature, Signatures
from t2t.hparams import HParams
from t2t.models.model import Model
from t2t.tasks.images import graph_files, graphs, kinds
from t2t.tasks.images.generator import check_sampling
from t2t.tensors import Features, Tensor

_KEY = "batch_prediction_key"
_IMAGES_AT_ONCE = 2


def offer(run: Experiment, model: Model, options: HParams) -> Signatures:
    kinds.check(run)
    if kinds.makes_images(run):
        generator = _Generator(run, model, options)
        functions = {DEFAULT_SIGNATURE: generator.from_examples, "sample": generator.from_labels}
    else:
        classifier = _Classifier(run, model, options)
        functions = {DEFAULT_SIGNATURE: classifier.from_examples, "image": classifier.from_files}
    return Signatures({name: Signature(function) for name, function in functions.items()}, [])


class _Classifier:
    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        self._run, self._model, self._options = run, model, options
        self._labels = kinds.class_names(run)
        if options.identity_output:
            self._labels = list(map(str, range(len(self._labels))))
        # One function, which is traced and stored once for both signatures.
        self._ranked = tf.function(self._rank, [tf.TensorSpec([None], tf.string)], autograph=False)

    def from_examples(self, examples: Tensor) -> Features:
        contents, key = _parsed(examples, ENCODED, tf.io.FixedLenFeature([], tf.string))
        found = self._ranked(contents)
        return found | key | {"outputs": found["outputs"][..., None]}

    def from_files(self, contents: Tensor) -> Features:
        found = self._ranked(contents)
        return found | {
            "outputs": tf.gather(self._labels, found["outputs"]),
            "classes": tf.tile([self._labels], [tf.size(contents), 1]),
        }

    def _rank(self, contents: Tensor) -> Features:
        shape, pixel_range = kinds.stored_shape(self._run), kinds.pixel_range(self._run)
        stored = tf.map_fn(
            lambda content: graph_files.read(content, shape, pixel_range),
            contents,
            fn_output_signature=tf.TensorSpec(shape, tf.uint8),
            parallel_iterations=_IMAGES_AT_ONCE,
        )
        chances = graphs.probabilities([self._model], graphs.preprocessed(self._run, stored))
        scores, classes = tf.math.top_k(chances, len(self._labels))
        if not self._options.return_beams:
            scores, classes = scores[:, 0], classes[:, 0]
        return {"outputs": classes, "scores": scores, "probabilities": chances}


class _Generator:
    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        check_sampling(options)
        self._model, self._options = model, options
        self._labels, self._shape = kinds.class_names(run), kinds.generated_shape(run)
        self._drawn = tf.function(self._draw, [tf.TensorSpec([None], tf.int32)], autograph=False)

    def from_examples(self, examples: Tensor) -> Features:
        field = tf.io.FixedLenFeature([], tf.int64, None if self._labels else 0)
        labels, key = _parsed(examples, LABEL, field)
        is_outside = (labels < 0) | (labels >= len(self._labels))
        if self._labels:
            rows.refuse(labels, is_outside, f"A label is outside the {len(self._labels)} classes:")
        labels = tf.cast(tf.where(is_outside, 0 * labels, labels), tf.int32)
        return key | {"outputs": tf.cast(self._drawn(labels), tf.int32)}

    def from_labels(self, names: Tensor) -> Features:
        labels = tf.zeros_like(names, tf.int32)
        if self._labels:
            matches = names[:, None] == tf.constant(self._labels)
            fault = f"A label is not one of the {len(self._labels)} classes:"
            rows.refuse(names, ~tf.reduce_any(matches, axis=1), fault)
            labels = tf.argmax(matches, axis=1, output_type=tf.int32)
        # TF Serving sends an output as base64 if its name ends so.
        return {"png_bytes": tf.io.encode_png(self._drawn(labels))}

    def _draw(self, labels: Tensor) -> Tensor:
        seeds = graphs.request_seeds(self._options.seed, tf.size(labels))
        blank = tf.zeros([tf.size(labels), *self._shape], tf.uint8)
        numbers = tf.constant(0), tf.constant(self._options.temperature, tf.float32)
        return graphs.sample(self._model, labels, blank, *numbers, seeds)


def _parsed(examples: Tensor, name: str, field: tf.io.FixedLenFeature) -> tuple[Tensor, Features]:
    fields = {name: field, _KEY: tf.io.FixedLenFeature([1], tf.int64, [0])}
    parsed = tf.io.parse_example(examples, fields)
    return parsed[name], {_KEY: tf.cast(parsed[_KEY], tf.int32)}
