"""The signatures of a model of images."""

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.image_utils import ENCODED, LABEL
from t2t.exporting import graph_images, graph_requests
from t2t.exporting.graph_text import rows
from t2t.exporting.saved_model import Signatures
from t2t.hparams import HParams
from t2t.models.model import Model
from t2t.tasks.images import properties
from t2t.tasks.images.classifier import probabilities
from t2t.tasks.images.generator import check_sampling, sample_images
from t2t.tasks.images.preprocessing import preprocessed
from t2t.tensors import Features, Tensor

_IMAGES_AT_ONCE = 2


def build(run: Experiment, model: Model, options: HParams) -> Signatures:
    properties.check(run)
    if properties.translates_images(run):
        translator = _Translator(run, model, options)
        return Signatures.of_strings(translator.from_examples, image=translator.from_files)
    if properties.generates_images(run):
        generator = _Generator(run, model, options)
        return Signatures.of_strings(generator.from_examples, sample=generator.from_labels)
    classifier = _Classifier(run, model, options)
    return Signatures.of_strings(classifier.from_examples, image=classifier.from_files)


class _Classifier:
    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        self._run, self._model, self._options = run, model, options
        self._labels = properties.class_names(run)
        if options.identity_output:
            self._labels = list(map(str, range(len(self._labels))))
        # One function, which is traced and stored once for both signatures.
        self._ranked = tf.function(self._rank, [tf.TensorSpec([None], tf.string)], autograph=False)

    def from_examples(self, examples: Tensor) -> Features:
        field = tf.io.FixedLenFeature([], tf.string)
        contents, key = graph_requests.parse_examples(examples, ENCODED, field)
        found = self._ranked(contents)
        return found | key | {"outputs": found["outputs"][..., None]}

    def from_files(self, contents: Tensor) -> Features:
        return graph_requests.with_labels(self._ranked(contents), self._labels)

    def _rank(self, contents: Tensor) -> Features:
        stored = _read(self._run, contents, properties.stored_shape(self._run))
        found = probabilities([self._model], preprocessed(self._run, stored))
        return graph_requests.ranked_classes(found, len(self._labels), self._options.return_beams)


class _Generator:
    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        check_sampling(options)
        self._labels, shape = properties.class_names(run), properties.generated_shape(run)

        def draw(labels: Tensor) -> Tensor:
            return _sample(model, labels, shape, options)

        self._drawn = tf.function(draw, [tf.TensorSpec([None], tf.int32)], autograph=False)

    def from_examples(self, examples: Tensor) -> Features:
        field = tf.io.FixedLenFeature([], tf.int64, None if self._labels else 0)
        labels, key = graph_requests.parse_examples(examples, LABEL, field)
        is_outside = (labels < 0) | (labels >= len(self._labels))
        if self._labels:
            rows.refuse(labels, is_outside, f"A label is outside the {len(self._labels)} classes:")
        labels = tf.cast(tf.where(is_outside, 0 * labels, labels), tf.int32)
        return key | {"outputs": tf.cast(self._drawn(labels), tf.int32)}

    def from_labels(self, names: Tensor) -> Features:
        labels = tf.zeros_like(names, tf.int32)
        if self._labels:
            matches = names[:, None] == tf.constant(self._labels)
            message = f"A label is not one of the {len(self._labels)} classes:"
            rows.refuse(names, ~tf.reduce_any(matches, axis=1), message)
            labels = tf.argmax(matches, axis=1, output_type=tf.int32)
        # TF Serving sends an output as base64 if its name ends so.
        return {"png_bytes": tf.io.encode_png(self._drawn(labels))}


class _Translator:
    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        check_sampling(options)

        def draw(contents: Tensor) -> Tensor:
            inputs = tf.cast(_read(run, contents, run.task.shapes["inputs"]), tf.int32)
            return _sample(model, inputs, run.task.shapes["targets"], options)

        self._drawn = tf.function(draw, [tf.TensorSpec([None], tf.string)], autograph=False)

    def from_examples(self, examples: Tensor) -> Features:
        field = tf.io.FixedLenFeature([], tf.string)
        contents, key = graph_requests.parse_examples(examples, ENCODED, field)
        return key | {"outputs": tf.cast(self._drawn(contents), tf.int32)}

    def from_files(self, contents: Tensor) -> Features:
        return {"png_bytes": tf.io.encode_png(self._drawn(contents))}


def _read(run: Experiment, contents: Tensor, shape: tuple[int, ...]) -> Tensor:
    (height, width, channels), pixel_range = shape, properties.pixel_range(run)
    return tf.map_fn(
        lambda content: graph_images.read(content, (height, width, channels), pixel_range),
        contents,
        fn_output_signature=tf.TensorSpec(shape, tf.uint8),
        parallel_iterations=_IMAGES_AT_ONCE,
    )


def _sample(model: Model, inputs: Tensor, shape: tuple[int, ...], options: HParams) -> Tensor:
    count = tf.shape(inputs)[0]
    seeds, blank = graph_requests.seeds(options.seed, count), tf.zeros([count, *shape], tf.uint8)
    temperature = tf.constant(options.temperature, tf.float32)
    return sample_images(model, inputs, blank, 0, temperature, seeds)
