"""The signatures of a regressor. As `scores`, each gives the first number of an example."""

import tensorflow as tf

from t2t.exporting import graph_requests
from t2t.tasks.regression.regressor import predictions
from t2t.tasks.text.fixed_search import in_batches, take_rows
from t2t.tasks.text.signatures import TextSignatures
from t2t.tensors import Features, Tensor


class RegressorSignatures(TextSignatures):
    def predict(self, sources: Tensor, lengths: Tensor, wanted: Tensor) -> Tensor:
        def regress(indices: Tensor) -> Features:
            inputs, _ = take_rows(sources, lengths, indices)
            return {"values": predictions([self.model], {"inputs": inputs})}

        zeros = {"values": tf.zeros([tf.shape(sources)[0], self.run.task.real_targets])}
        return in_batches(regress, lengths, wanted, 1, zeros)["values"]

    def from_examples(self, examples: Tensor) -> Features:
        ids, key = graph_requests.parse_ids(examples, "inputs")
        values = self._predict(ids, tf.fill([ids.size], True))
        return key | {"outputs": values, "scores": values[:, 0]}

    def from_texts(self, texts: Tensor) -> Features:
        ids, has_text = self._encode(texts)
        values = self._predict(ids, has_text)
        numbers = tf.strings.as_string(values, precision=7, shortest=True)
        written = tf.where(has_text, tf.strings.reduce_join(numbers, 1, separator=" "), "")
        return {"outputs": written, "scores": values[:, 0], "values": values}
