"""`SentencePieceEncoder` in a graph, for the kinds of model that datagen builds."""

import importlib
import math
from typing import Any

import numpy as np
import tensorflow as tf

from t2t.exporting.graph_text import rows
from t2t.exporting.graph_text.rows import Rows, after, before
from t2t.exporting.graph_text.trie import STOP, Trie, follow
from t2t.tensors import Tensor
from t2t.text import tags
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.text_encoder import NUM_RESERVED_TOKENS

_SPACE = "\u2581"
_UNKNOWN_PENALTY = 10  # How much less likely an unknown character is than the rarest piece.


class SentencePieces:
    def __init__(self, encoder: SentencePieceEncoder) -> None:
        model = _supported_model(encoder)
        self._adds_space = model.normalizer_spec.add_dummy_prefix
        pieces = dict(enumerate(model.pieces))
        normal = {one.piece: id_ for id_, one in pieces.items() if one.type == one.NORMAL}
        bytes_ = {
            int(one.piece[1:-1], 16): id_ for id_, one in pieces.items() if one.type == one.BYTE
        }
        # A tag has the score 0, so it is likelier than any other way to spell it.
        known = normal | {one.piece: id_ for id_, one in pieces.items() if _is_tag(one)}
        self._trie = Trie(known)
        self._longest = max(map(len, known))
        self._byte_ids = tf.constant([bytes_[byte] for byte in range(256)])
        scores = np.array([one.score for one in model.pieces], "float32")
        self._scores = tf.constant(scores)
        self._unknown_score = scores[list(normal.values())].min() - np.float32(_UNKNOWN_PENALTY)

        # At the start of a text, a piece loses the space that encoding added.
        first = [encoder.decode([id_]).encode() for id_ in pieces]
        sizes = [1] * len(pieces)  # How many pieces the character takes that this one starts.
        for byte, id_ in bytes_.items():
            first[id_] = bytes([byte])
            sizes[id_] += sum(byte >= lead for lead in (0xC0, 0xE0, 0xF0))
        later = list(first)
        for piece, id_ in known.items():
            later[id_] = piece.replace(_SPACE, " ").encode()
        self._first, self._later, self._sizes = map(tf.constant, (first, later, sizes))

    def encode(self, texts: Tensor) -> Rows:
        if self._adds_space:
            texts = tf.where(texts == "", "", " " + texts)
        text = rows.code_points(texts)
        text = text.with_values(tf.where(text.values == ord(" "), ord(_SPACE), text.values))
        candidates = self._candidates(text)
        lengths = self._last_lengths(text, candidates)

        # The best path, backwards from each text's end.
        positions = tf.range(tf.size(lengths))
        jumps = tf.where(lengths > text.columns(), positions, positions - lengths)
        ends = follow(text.row_ids != after(text.row_ids, -1), jumps)
        ids = tf.gather_nd(candidates, tf.stack([positions - lengths + 1, lengths - 1], axis=1))
        path = text.with_values(ids).select(ends)

        # An unknown character becomes its bytes. A known piece gets one byte as a placeholder.
        data = rows.utf8_bytes(rows.characters(tf.where(ids < 0, text.values, 0)[ends]))
        ids = tf.gather(path.values, data.row_ids)
        return path.flatten(
            data.with_values(tf.where(ids < 0, tf.gather(self._byte_ids, data.values), ids))
        )

    def decode(self, ids: Rows) -> Tensor:
        ids = ids.select((ids.values >= NUM_RESERVED_TOKENS) & (ids.values < tf.size(self._sizes)))
        is_first = ids.columns() == 0
        pieces = tf.where(
            is_first, *(tf.gather(one, ids.values) for one in (self._first, self._later))
        )
        sizes = tf.gather(self._sizes, ids.values)

        # Each byte that is not part of a valid character becomes a replacement character.
        whole, next_pieces, next_row_ids = pieces, pieces, ids.row_ids
        for distance in range(1, 4):
            next_pieces, next_row_ids = after(next_pieces, ""), after(next_row_ids, -1)
            whole += tf.where((sizes > distance) & (next_row_ids == ids.row_ids), next_pieces, "")
        is_valid = rows.valid_utf8(whole) == whole
        reach = tf.where(is_valid, sizes, 0)
        for distance in range(1, 4):
            reach = before(reach, 0)
            is_valid |= reach > distance
        return ids.with_values(tf.where(is_valid, pieces, "\ufffd")).joined()

    def _candidates(self, text: Rows) -> Tensor:
        """Returns the id of the piece of each length at each position, or -1: [total, longest]."""
        spread = tf.range(tf.size(text.row_ids)) + text.row_ids  # A STOP follows each text.
        total = tf.size(text.row_ids) + text.size
        codes = tf.tensor_scatter_nd_update(tf.fill([total], STOP), spread[:, None], text.values)

        def note(table: Tensor, positions: Tensor, length: Tensor, ids: Tensor) -> Tensor:
            cells = tf.stack([positions, tf.zeros_like(positions) + length - 1], axis=1)
            return tf.tensor_scatter_nd_update(table, cells, ids)

        return tf.gather(self._trie.walk(codes, note, tf.fill([total, self._longest], -1)), spread)

    def _last_lengths(self, text: Rows, candidates: Tensor) -> Tensor:
        """Viterbi's search: the length of the last piece on the best path to each character.

        Scores are summed in SentencePiece's order and precision, since rounding breaks ties.
        """
        if self._longest == 1:
            return tf.ones_like(text.row_ids)
        absent = [self._unknown_score] + [-math.inf] * (self._longest - 1)
        scores = rows.look_up(self._scores, candidates, absent)
        sizes = text.lengths()
        starts, steps = tf.cumsum(sizes, exclusive=True), tf.reduce_max(tf.pad(sizes, [[0, 1]]))

        # `best` and `lengths` are [texts, longest], for the characters from `step` on.
        def advance(step: Tensor, so_far: Tensor, best: Tensor, lengths: Tensor, found: Any) -> Any:
            here = tf.minimum(starts + step, tf.size(text.row_ids) - 1)
            totals = so_far + tf.gather(scores, here)
            lengths = tf.where(totals > best, tf.range(1, self._longest + 1), lengths)
            best = tf.maximum(totals, best)
            return (
                step + 1,
                best[:, :1],
                tf.pad(best[:, 1:], [[0, 0], [0, 1]], constant_values=-math.inf),
                tf.roll(lengths, -1, axis=1),
                found.write(step, lengths[:, 0]),
            )

        window = tf.zeros([text.size, self._longest], tf.int32)
        found = tf.TensorArray(tf.int32, steps + 1).write(steps, sizes)  # Never empty.
        start = 0, tf.zeros([text.size, 1]), tf.fill(tf.shape(window), -math.inf), window, found
        found = tf.while_loop(lambda step, *_: step < steps, advance, start)[-1]
        return tf.gather_nd(found.stack(), tf.stack([text.columns(), text.row_ids], axis=1))


def _is_tag(piece: Any) -> bool:
    text = piece.piece.removeprefix(_SPACE)
    return piece.type == piece.USER_DEFINED and bool(tags.TAG.fullmatch(text))


def _supported_model(encoder: SentencePieceEncoder) -> Any:
    messages = importlib.import_module("sentencepiece.sentencepiece_model_pb2")
    model = messages.ModelProto.FromString(encoder._model)
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    special = [
        one
        for one in model.pieces
        if one.type not in (one.NORMAL, one.BYTE, one.UNKNOWN) and not _is_tag(one)
    ]
    obstacles = {
        "is of the type BPE or word": trainer.model_type not in (trainer.UNIGRAM, trainer.CHAR),
        "normalises text": normalizer.precompiled_charsmap
        or model.denormalizer_spec.precompiled_charsmap,
        "has its own rules for spaces": normalizer.remove_extra_whitespaces
        or not normalizer.escape_whitespaces
        or trainer.treat_whitespace_as_suffix,
        "has no byte fallback": not trainer.byte_fallback,
        "has special pieces": encoder._offset or len(special) != NUM_RESERVED_TOKENS,
    }
    if reasons := [reason for reason, applies in obstacles.items() if applies]:
        raise NotImplementedError(f"its SentencePiece model {' and '.join(reasons)}")
    return model
