"""The signatures of a text classifier."""

import tensorflow as tf

from t2t.exporting import graph_requests
from t2t.inference.keras_engine import class_probabilities
from t2t.tasks.text.fixed_search import in_batches, take_rows
from t2t.tasks.text.signatures import TextSignatures
from t2t.tensors import Features, Tensor


class ClassifierSignatures(TextSignatures):
    def predict(self, sources: Tensor, lengths: Tensor, wanted: Tensor) -> Features:
        classes = self.run.task.vocab_sizes["targets"]

        def classify(indices: Tensor) -> Features:
            features = {"inputs": take_rows(sources, lengths, indices)[0]}
            return {"probabilities": class_probabilities([self.model], features)[:, :classes]}

        zeros = {"probabilities": tf.zeros([tf.shape(sources)[0], classes])}
        probabilities = in_batches(classify, lengths, wanted, 1, zeros)["probabilities"]
        return graph_requests.ranked_classes(probabilities, classes, self.options.return_beams)

    def from_examples(self, examples: Tensor) -> Features:
        ids, key = graph_requests.parse_ids(examples, self.feature)
        response = self._predict(ids, tf.fill([ids.size], True))
        return response | key | {"outputs": response["outputs"][..., None]}

    def from_texts(self, texts: Tensor) -> Features:
        labels = [
            str(id_ if self.options.identity_output else self.run.encoders["targets"].decode([id_]))
            for id_ in range(self.run.task.vocab_sizes["targets"])
        ]
        ids, has_text = self._encode(texts)
        response = graph_requests.with_labels(self._predict(ids, has_text), labels)
        shown = has_text[:, None] if self.options.return_beams else has_text
        return response | {"outputs": tf.where(shown, response["outputs"], "")}
