"""The signatures of one task of a `MultiProblem`. Requests hold their ids under `targets`."""

import keras
import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.exporting import graph_requests
from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.rows import Rows
from t2t.hparams import HParams
from t2t.models.model import Model
from t2t.search.loop import Hypotheses
from t2t.tasks.multi_task.model import chosen, kept_input, spelled_labels
from t2t.tasks.text.fixed_search import in_batches, take_rows
from t2t.tasks.text.signatures import SearchSignatures
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID


class TaskSignatures(SearchSignatures):
    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        super().__init__(run, model, options)
        self._subtask = chosen(run, options)
        self._kept = min(kept_input(run, self._subtask, options), self.limit)
        self._keeps_empty &= not self._subtask.has_inputs

    def _encode(self, texts: Tensor) -> tuple[Rows, Tensor]:
        if self._subtask.has_inputs:
            texts = rows.strip(graph_requests.valid_texts(texts, self.limit))
        return super()._encode(texts)

    def predict(self, sources: Tensor, lengths: Tensor, wanted: Tensor) -> Tensor:
        subtask = self._subtask
        if subtask.has_inputs:
            lengths = tf.minimum(lengths, self._kept)
            ids = tf.pad(sources[:, : self._kept], [[0, 0], [0, 1]])
            ids += subtask.id * tf.one_hot(lengths, tf.shape(ids)[1], dtype=tf.int32)
        else:
            ids = tf.pad(sources, [[0, 0], [1, 0]], constant_values=subtask.id)
        decode = self._classify if subtask.labels else super().predict
        return decode(ids, lengths + 1, wanted)

    def _classify(self, prompts: Tensor, lengths: Tensor, wanted: Tensor) -> Hypotheses:
        """Answers with the name of the likeliest label, and with its probability."""
        first, count = self._subtask.first_label_id, len(self._subtask.labels)

        def classify(indices: Tensor) -> Features:
            ids, ends = take_rows(prompts, lengths, indices)
            logits = self.model({"targets": tf.pad(ids, [[0, 0], [0, 1]])}).logits
            last = tf.gather(logits, ends, batch_dims=1)
            return {"chances": tf.nn.softmax(last[:, first : first + count])}

        zeros = {"chances": tf.zeros([tf.shape(prompts)[0], count])}
        scores, labels = tf.math.top_k(in_batches(classify, lengths, wanted, 1, zeros)["chances"])
        spelled = [*spelled_labels(self.run, self._subtask), [EOS_ID]]
        labels = tf.where(wanted[:, None], labels, count)
        table = keras.utils.pad_sequences(spelled, padding="post")
        return Hypotheses(tf.gather(table, labels), tf.gather([*map(len, spelled)], labels), scores)
