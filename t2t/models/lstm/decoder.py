"""The LSTM decoder, and its attention (Bahdanau et al., 2015; Luong et al., 2015)."""

from typing import Any

from keras import ops, tree

from t2t import backend
from t2t.hparams import HParams
from t2t.layers.attention_bias import MASKED_LOGIT
from t2t.layers.conv_lstm import LSTMState
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.models.lstm.layers import LSTMStack
from t2t.tensors import Features, Tensor

# `layers` has each layer's `LSTMState`. With attention, `attention` has its last output.
State = dict[str, Any]


class RecurrentAttention(Layer):
    """The heads share their keys. An area is a run of neighbouring tokens (Li et al., 2019)."""

    def __init__(self, hparams: HParams, width: int) -> None:
        super().__init__(name="attention", autocast=False)
        initializer, size = initializer_of(hparams), hparams.attention_layer_size
        suffixes = [f"_{head}" if head else "" for head in range(hparams.num_heads)]
        self.width, self.output_width = width, size * len(suffixes)
        self.areas = range(1, hparams.max_area_width + 1)
        self.key_mode, self.value_mode = hparams.area_key_mode, hparams.area_value_mode
        self.key = Linear(width, width, initializer, use_bias=False, name="key")
        self.heads = [
            Linear(2 * width, size, initializer, use_bias=False, name=f"head{suffix}")
            for suffix in suffixes
        ]
        self.query = None
        if hparams.attention_mechanism == "bahdanau":
            self.query = Linear(width, width, initializer, use_bias=False, name="query")
            self.scores = [
                self.add_weight((width,), "glorot_uniform", autocast=False, name=f"score{suffix}")
                for suffix in suffixes
            ]

    def remember(self, source: Tensor, lengths: Tensor) -> Features:
        """Returns a key, a value and a bias for the area of each size at each position."""
        keys, starts = full(self.key(source)), ops.arange(ops.shape(source)[1])
        parts: dict[str, list[Tensor]] = {"keys": [], "values": [], "bias": []}
        for size in self.areas:
            parts["keys"].append(_pooled(keys, size, self.key_mode))
            parts["values"].append(_pooled(source, size, self.value_mode))
            parts["bias"].append(ops.where(starts + size <= lengths[:, None], 0.0, MASKED_LOGIT))
        return {name: ops.concatenate(part, axis=1) for name, part in parts.items()}

    def softmax_weights(self, queries: Tensor, memory: Features) -> Tensor:
        """Maps [batch, queries, width] to [batch, heads, queries, areas]. Luong's heads are one."""
        if self.query is None:
            logits = ops.matmul(queries, ops.swapaxes(memory["keys"], 1, 2))[:, None]
        else:
            mixed = ops.tanh(full(self.query(queries))[:, :, None] + memory["keys"][:, None])
            logits = ops.stack([ops.sum(mixed * one, axis=-1) for one in self.scores], axis=1)
        return ops.exp(ops.log_softmax(logits + memory["bias"][:, None, None]))

    def token_weights(self, queries: Tensor, memory: Features) -> Tensor:
        """Like `softmax_weights`, with an area's weight divided among its tokens."""
        by_size = ops.split(self.softmax_weights(queries, memory), len(self.areas), axis=-1)
        return sum(
            ops.roll(weights, shift, axis=-1) / size
            for size, weights in zip(self.areas, by_size, strict=True)
            for shift in range(size)
        )

    def call(self, query: Tensor, memory: Features) -> Tensor:
        """Takes [rows, width]. The beams of a sentence share its row of `memory`."""
        queries = ops.reshape(query, (ops.shape(memory["keys"])[0], -1, self.width))
        weights, outputs = self.softmax_weights(queries, memory), []
        for number, head in enumerate(self.heads):
            if number == 0 or self.query is not None:
                context = ops.matmul(weights[:, number], memory["values"])
                both = ops.concatenate([query, ops.reshape(context, ops.shape(query))], axis=-1)
            outputs.append(full(head(both)))
        return ops.concatenate(outputs, axis=-1)


def _pooled(x: Tensor, size: int, mode: str) -> Tensor:
    """The sum or the mean of each area. Those that wrap around the end are masked later."""
    total = sum((ops.roll(x, -shift, axis=1) for shift in range(1, size)), x)
    return total / size if mode == "mean" else total


def output_width(hparams: HParams, width: int, attends: bool) -> int:
    """The width of what the softmax reads, for cells of `width`."""
    is_one_head = attends and hparams.output_attention and hparams.num_heads == 1
    return hparams.attention_layer_size if is_one_head else width


class Decoder(Layer):
    """With attention, each step also reads what the step before it attended to."""

    def __init__(self, hparams: HParams, width: int, attends: bool) -> None:
        super().__init__(name="decoder", autocast=False)
        self.attention = RecurrentAttention(hparams, width) if attends else None
        fed = self.attention.output_width if self.attention else 0
        self.stack = LSTMStack(hparams, hparams.hidden_size + fed, width, name="stack")
        self.outputs_attention = attends and hparams.output_attention
        self.merge = None
        if self.outputs_attention and hparams.num_heads > 1:
            self.merge = Linear(fed, width, initializer_of(hparams), name="output")

    def first_state(self, layers: list[LSTMState]) -> State:
        if self.attention is None:
            return {"layers": layers}
        shape = ops.shape(layers[0].cell)[0], self.attention.output_width
        return {"layers": layers, "attention": ops.zeros(shape, "float32")}

    def step(self, state: State, x: Tensor, memory: Features, masks: list[Tensor]) -> State:
        """Reads one position, [rows, hidden_size]."""
        if self.attention is None:
            return {"layers": self.stack.step(x, state["layers"], masks)}
        x = ops.concatenate([full(x), state["attention"]], axis=-1)
        layers = self.stack.step(x, state["layers"], masks)
        return {"layers": layers, "attention": self.attention(layers[-1].hidden, memory)}

    def vectors(self, state: State) -> Tensor:
        """Returns what the softmax reads."""
        y = state["attention"] if self.outputs_attention else state["layers"][-1].hidden
        return ops.cast(y, self.compute_dtype) if self.merge is None else self.merge(y)

    def unroll(self, x: Tensor, state: State, memory: Features, training: bool) -> State:
        """Reads [batch, length, hidden_size]. Returns the states, each [batch, length, width]."""
        if self.attention is None:
            return {"layers": self.stack(x, state["layers"], training=training)}
        x = ops.swapaxes(x, 0, 1)
        # A loop cannot advance the seeds of dropout, so the masks are drawn before it.
        masks = [
            full(cell.dropout(ops.ones((*ops.shape(x)[:2], cell.input_width)), training=True))
            for cell in self.stack.cells
            if training and cell.dropout.rate
        ]
        states = backend.unroll(
            lambda old, given: self.step(old, given[0], memory, given[1:]), state, [x, *masks]
        )
        return tree.map_structure(lambda one: ops.swapaxes(one, 0, 1), states)
