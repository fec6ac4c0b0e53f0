"""`dot_product_relative_v2` in an encoder."""

from keras import ops

from t2t.layers import attention_bias
from t2t.layers.attention import Attention
from t2t.layers.precision import full
from t2t.tensors import Features, Tensor


class WrappedAttention(Attention):
    """Relative attention whose table has only the past, for queries that also see the future.

    Tensor2Tensor shifted the table's products into place by reshaping, which wraps around: key j
    of query i, for j > i + 1, got the product of query i + 1 for the distance j - (i + 1) - length.
    Its checkpoints depend on that. Here the length is the example's own, without padding.
    """

    def _attend_in_steps(
        self, queries: Tensor, memory: Features, bias: Tensor, index: Tensor | None, training: bool
    ) -> Tensor:
        relative = self.relative
        assert relative is not None
        logits = full(ops.matmul(queries, ops.swapaxes(memory["keys"], 2, 3))) + bias
        distances = attention_bias.distances(*ops.shape(logits)[2:])
        is_seen = ops.cast(bias > attention_bias.MASKED_LOGIT / 2, "int32")
        lengths = ops.sum(is_seen, axis=-1, keepdims=True)  # [batch, 1, queries or 1, 1]
        table_distances = ops.arange(relative.first, 0)

        keys, values = (
            None if table is None else ops.cast(table[..., :-1, :], self.compute_dtype)
            for table in (relative.keys, relative.values)
        )
        logits += full(relative.logits(queries, distances))
        # Row i of these is that of query i + 1.
        products = ops.matmul(ops.roll(queries, -1, axis=2), ops.swapaxes(keys, -1, -2))
        columns = distances - 1 - lengths - relative.first
        logits += full(_take_or_zero(products, columns, distances > 1))

        weights = self._attention_weights(logits, training)
        context = ops.matmul(weights, memory["values"]) + relative.context(weights, distances)
        if values is None:
            return context
        ahead = table_distances + lengths + 1  # How far ahead the key of each distance lies.
        wrapped = _take_or_zero(weights, ahead - distances[:, :1], ahead > 1)
        return context + ops.roll(ops.matmul(wrapped, values), 1, axis=2)


def _take_or_zero(x: Tensor, columns: Tensor, is_wanted: Tensor) -> Tensor:
    """Takes columns of `x`, [batch, heads, queries, columns], and zeros for those outside it."""
    count = ops.shape(x)[-1]
    columns = ops.where(is_wanted & (columns >= 0) & (columns < count), columns, count)
    columns += ops.zeros_like(x[..., :1], "int32")
    return ops.take_along_axis(ops.pad(x, [(0, 0), (0, 0), (0, 0), (0, 1)]), columns, axis=-1)
