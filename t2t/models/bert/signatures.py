"""The signatures of a BERT that fills in masks or finds answers. A classifier's are the usual."""

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.own_files import passage_windows
from t2t.errors import UserError
from t2t.export.graph_text import rows
from t2t.export.graph_text.rows import Rows
from t2t.export.graph_text.word_pieces import WordPieces
from t2t.export.saved_model import DEFAULT_SIGNATURE, Signature, Signatures
from t2t.hparams import HParams
from t2t.inference import limits
from t2t.inference.engine import asks_to_sample
from t2t.models.bert import graphs
from t2t.models.bert.model import Bert
from t2t.tasks.text import signatures as text_signatures
from t2t.tasks.text.fixed_search import longest
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID
from t2t.text.wordpiece_encoder import MASK, MASK_ID, SEPARATOR_ID

_TEXTS_AT_ONCE = 4
_IDS_BEFORE_A_CUT = 16_384  # Texts of up to so many are encoded, whatever max_input_size keeps.


def offer(run: Experiment, model: Bert, options: HParams) -> Signatures:
    if run.task.is_classification:
        return text_signatures.offer(run, model, options)
    if options.return_beams or asks_to_sample(options):
        raise UserError("This export gives the best output alone, without beams or sampling.")
    served = (_Answers if run.task.finds_spans else _Masks)(run, model, options)
    functions = {DEFAULT_SIGNATURE: served.from_examples, "text": served.from_texts}
    return Signatures({name: Signature(function) for name, function in functions.items()}, [])


class _Served:
    def __init__(self, run: Experiment, model: Bert, options: HParams) -> None:
        self._model = model
        self._limit = limits.input_limit(options, run)
        self._cuts = options.max_input_size > 0
        self._pieces = WordPieces(run.encoders["targets"])
        # One function, which is traced and stored once for both signatures.
        specs = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]
        self._traced = tf.function(self._on_each, specs, autograph=False)

    def _on_one(self, ids: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        """Returns integers, as many for any text of a batch of this `width`, and a score."""
        raise NotImplementedError

    def _on_each(self, sources: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        def run(row: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            return self._on_one(tf.concat([row[0][: row[1]], [EOS_ID]], 0), tf.shape(sources)[1])

        kinds = tf.TensorSpec([None], tf.int32), tf.TensorSpec([])
        return tf.map_fn(
            run, (sources, lengths), fn_output_signature=kinds, parallel_iterations=_TEXTS_AT_ONCE
        )

    def _fitted(self, ids: Rows) -> Rows:
        if self._cuts:
            return ids.select(ids.columns() < self._limit - 1)
        return text_signatures.within_limit(ids, self._limit)

    def _run(self, ids: Rows) -> tuple[Tensor, Tensor]:
        # A loop cannot tell the shape of its results for no rows, so one is added.
        ids = ids._replace(size=ids.size + 1)
        found, scores = self._traced(ids.padded(longest(ids.lengths())), ids.lengths())
        return found[:-1], scores[:-1]

    def _parsed(self, examples: Tensor, feature: str) -> tuple[Rows, Features]:
        ids, key = text_signatures.parsed_ids(examples, feature, is_required=feature == "inputs")
        return text_signatures.checked(ids, self._model.task.vocab_sizes[feature]), key

    def _valid(self, texts: Tensor) -> Tensor:
        return text_signatures.valid_texts(texts, max(self._limit, _IDS_BEFORE_A_CUT))


class _Masks(_Served):
    def from_examples(self, examples: Tensor) -> Features:
        ids, key = self._parsed(examples, "targets")
        ids = self._fitted(ids)
        filled, scores = self._run(ids)
        ends = EOS_ID * tf.one_hot(ids.lengths(), tf.shape(filled)[1] + 1, dtype=tf.int32)
        return key | {"outputs": tf.pad(filled, [[0, 0], [0, 1]]) + ends, "scores": scores}

    def from_texts(self, texts: Tensor) -> Features:
        texts = self._valid(texts)
        ids = self._pieces.encode(texts)
        filled, scores = self._run(self._fitted(ids))
        # The nth mask of a text follows its nth part. Those past max_input_size stay masks.
        parts = rows.split(texts, MASK)
        cells = tf.stack([ids.owners, ids.columns()], axis=1)[ids.values == MASK_ID]
        whole = tf.pad(filled, [[0, 0], [0, longest(ids.lengths())]], constant_values=MASK_ID)
        is_followed = parts.owners == rows.after(parts.owners, -1)
        written = tf.tensor_scatter_nd_update(
            tf.fill(tf.shape(parts.values), " "),
            tf.where(is_followed),
            self._pieces.as_written(
                tf.where(cells[:, 1] < self._limit - 1, tf.gather_nd(whole, cells), MASK_ID)
            ),
        )
        joined = tf.where(
            tf.strings.substr(written, 0, 1) == " ",
            parts.values + tf.strings.regex_replace(written, "^ ", ""),
            tf.strings.regex_replace(parts.values, " +$", "") + written,
        )
        outputs = tf.where(rows.strip(texts) == "", "", parts.holding(joined).joined())
        return {"outputs": outputs, "scores": scores}

    def _on_one(self, ids: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        pieces, log_probs = graphs.likeliest_pieces(self._model, ids, 1)
        filled = tf.tensor_scatter_nd_update(ids[:-1], tf.where(ids == MASK_ID), pieces[:, 0])
        return tf.pad(filled, [[0, width - tf.size(filled)]]), tf.reduce_sum(log_probs)


class _Answers(_Served):
    def from_examples(self, examples: Tensor) -> Features:
        ids, key = self._parsed(examples, "inputs")
        separators = ids.select(ids.values == SEPARATOR_ID).lengths()
        fault = "No [SEP] follows the question in the Example at index"
        rows.refuse(tf.range(ids.size), separators == 0, fault)
        spans, scores = self._run(ids)
        start, end = tf.unstack(tf.gather(spans, ids.owners), 2, axis=1)
        answers = ids.select((ids.columns() >= start) & (ids.columns() < end))
        width = longest(answers.lengths()) + 1
        ends = EOS_ID * tf.one_hot(answers.lengths(), width, dtype=tf.int32)
        spans = tf.ensure_shape(spans, [None, 2])
        return key | {"outputs": answers.padded(width) + ends, "scores": scores, "spans": spans}

    def from_texts(self, texts: Tensor) -> Features:
        texts = self._valid(texts)
        ids, starts, ends = self._pieces.encode_with_places(texts)
        spans, scores = self._run(ids)
        firsts = tf.cumsum(ids.lengths(), exclusive=True)
        is_found = spans[:, 0] < spans[:, 1]

        def character(places: Tensor, piece: Tensor) -> Tensor:
            return tf.gather(tf.pad(places, [[1, 0]]), tf.where(is_found, firsts + piece + 1, 0))

        start, end = character(starts, spans[:, 0]), character(ends, spans[:, 1] - 1)
        outputs = tf.strings.substr(texts, start, end - start, unit="UTF8_CHAR")
        return {"outputs": outputs, "scores": tf.where(ids.lengths() > 0, scores, 0.0)}

    def _run(self, ids: Rows) -> tuple[Tensor, Tensor]:
        ids, most = self._fitted(ids), passage_windows.question_limit(self._model.hparams)
        separators = ids.select((ids.values == SEPARATOR_ID) & (ids.columns() <= most)).lengths()
        fault = f"A question has more than the limit of {most} tokens. Its index is"
        rows.refuse(tf.range(ids.size), (ids.lengths() > 0) & (separators == 0), fault)
        return super()._run(ids)

    def _on_one(self, ids: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        return graphs.best_answer(self._model, ids)
