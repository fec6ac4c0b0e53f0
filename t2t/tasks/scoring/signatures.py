"""The signatures of a scorer. An Example holds the targets beside any inputs."""

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.exporting import graph_requests
from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.rows import Rows
from t2t.hparams import HParams
from t2t.inference import limits
from t2t.inference.engine import asks_to_sample
from t2t.modalities import cross_entropy
from t2t.models.model import Model
from t2t.tasks.scoring.scorer import DECIMALS
from t2t.tasks.text.fixed_search import in_batches, take_rows
from t2t.tasks.text.signatures import TextSignatures
from t2t.tensors import Features, Tensor


class ScorerSignatures(TextSignatures):
    def __init__(self, run: Experiment, model: Model, options: HParams) -> None:
        if options.return_beams or asks_to_sample(options):
            raise UserError("This export scores given texts, without beams or sampling.")
        super().__init__(run, model, options)
        self.limit = limits.input_limit(options, run, is_scoring=True)
        self._target_limit = limits.target_limit(options, run)

    def from_examples(self, examples: Tensor) -> Features:
        """Gives the targets back as `outputs`, as Tensor2Tensor's export did."""
        stored, key = graph_requests.parse_examples(
            examples, "targets", tf.io.RaggedFeature(tf.int64)
        )
        message = "The feature targets is missing or empty in the Example at index"
        rows.refuse(tf.range(tf.size(examples)), stored.row_lengths() == 0, message)
        sides = {
            side: graph_requests.parse_ids(examples, side)[0] for side in (self.feature, "targets")
        }
        return key | self._score(sides, tf.fill([tf.size(examples)], True))

    def from_texts(self, texts: Tensor) -> Features:
        texts = graph_requests.valid_texts(texts, self.limit + self._target_limit)
        has_text, sides = rows.strip(texts) != "", {}
        if self.run.task.has_inputs:
            is_pair = tf.strings.regex_full_match(texts, r"[^\t]*\t[^\t]*\s*")
            message = "A text must be an input, one tab and a target, unlike the one at index"
            rows.refuse(tf.range(tf.size(texts)), has_text & ~is_pair, message)
            sides["inputs"], _ = self._encode(tf.strings.regex_replace(texts, r"(?s)\t.*", ""))
            texts = tf.strings.regex_replace(texts, r"^[^\t]*", "", replace_global=False)
        sides["targets"] = self.encoders["targets"].encode(rows.strip(texts))
        scores = self._score(sides, has_text)["scores"]
        written = tf.strings.as_string(scores, precision=DECIMALS)
        return {"outputs": tf.where(has_text, written, ""), "scores": scores}

    def _score(self, sides: dict[str, Rows], wanted: Tensor) -> Features:
        padded = {side: self._padded(side, ids) for side, ids in sides.items()}

        def score(indices: Tensor) -> Features:
            taken = {side: take_rows(*pair, indices) for side, pair in padded.items()}
            features = {side: ids for side, (ids, _) in taken.items()}
            if self.run.hparams.prepend_mode != "none":
                source, target = (tf.RaggedTensor.from_tensor(*taken[side]) for side in sides)
                separators = tf.zeros([tf.size(indices), 1], tf.int32)
                features["targets"] = tf.concat([source, separators, target], 1).to_tensor()
            output = self.model(features)
            losses = cross_entropy.from_logits(output.logits, features["targets"], 0.0)
            return {"scores": -tf.reduce_sum(losses * output.weights, 1)}

        lengths = tf.add_n([lengths for _, lengths in padded.values()])
        zeros = {"scores": tf.zeros_like(lengths, tf.float32)}
        return in_batches(score, lengths, wanted, 1, zeros) | {"outputs": padded["targets"][0]}

    def _padded(self, side: str, ids: Rows) -> tuple[Tensor, Tensor]:
        """Returns checked ids that end in an EOS, and their lengths. A target is never cut."""
        ids = graph_requests.within_vocabulary(ids, self.run.task.vocab_sizes[side])
        limit = self.limit if side == "inputs" else self._target_limit
        if side == "inputs" and self._cuts:
            ids = ids.select(ids.columns() < limit - 1)
        ids = graph_requests.within_limit(ids, limit)
        lengths = ids.lengths() + 1
        table = ids.padded(graph_requests.longest(lengths))
        return graph_requests.with_eos(table, lengths - 1), lengths
