"""The ways in which the Universal Transformer carries a state from one step to the next."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import keras
from keras import ops

from t2t.hparams import HParams
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import project
from t2t.layers.precision import full
from t2t.layers.sequence_convolution import masked
from t2t.layers.transformer_stack import Processing
from t2t.modalities.initializer import initializer_of
from t2t.models.transformer_parts import build_processing
from t2t.models.universal_transformer.layers import add_depth_table, depth_vectors
from t2t.tensors import Tensor


class Pass(NamedTuple):
    """What a recurrence may do during one pass of its stack. All vectors are float32."""

    prepare: Callable[[Tensor, int], Tensor]  # Adds the signals of a step.
    transform: Callable[[Tensor], Tensor]  # Runs the shared blocks.
    # Averages [batch, length] over the positions that each one may see, once in each step.
    average: Callable[[Tensor, int], Tensor]
    present: Tensor | None  # Where gates are open at all, or None for everywhere.
    training: bool


class Gate(Layer):
    """A dense layer over several inputs, with a given first bias and dropout on its kernel."""

    def __init__(
        self, hparams: HParams, widths: tuple[int, int], bias: float, rate: float = 0, *, name: str
    ) -> None:
        super().__init__(name=name, autocast=False)
        self.kernel = self.add_weight(widths, initializer_of(hparams), name="kernel")
        first = keras.initializers.Constant(bias)
        self.bias = self.add_weight(widths[1:], first, autocast=False, name="bias")
        self.dropconnect = Dropout(rate)

    def call(self, inputs: list[Tensor], training: bool = False) -> Tensor:
        x = ops.concatenate([ops.cast(one, self.compute_dtype) for one in inputs], axis=-1)
        kernel = self.dropconnect(ops.convert_to_tensor(self.kernel), training=training)
        return full(project(x, kernel)) + self.bias


class Recurrence(Layer):
    """Each step reads the output of the one before."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(name="recurrence")
        self.steps = hparams.num_rec_steps

    def run(self, x: Tensor, run: Pass) -> tuple[Tensor, Tensor | None]:
        """Returns the last state and, where steps have a cost, that of each position."""
        for step in range(self.steps):
            x = run.transform(run.prepare(x, step))
        return x, None


class AdaptiveComputationTime(Recurrence):
    """Each position halts once its halting probabilities add up to 1 (Graves, 2016).

    As in the paper's appendix, a position that has halted keeps its output, while the vector that
    the others attend to goes on changing.
    """

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        self.steps, self.kind = hparams.act_max_steps, hparams.act_type
        self.threshold = 1 - hparams.act_epsilon
        widths = hparams.hidden_size, 1
        self.halting = Gate(hparams, widths, hparams.act_halting_bias_init, name="halting")

    def run(self, x: Tensor, run: Pass) -> tuple[Tensor, Tensor | None]:
        output, total = ops.zeros_like(x), ops.zeros_like(x[..., 0])
        cost, running = total, total + 1
        for step in range(self.steps):
            x = run.prepare(x, step)
            probability = ops.sigmoid(self.halting([x]))[..., 0]
            if self.kind == "global":
                probability = run.average(probability, step)
            halts = running * full(total + probability > self.threshold)
            remainder = halts * (1 - total)
            cost += running + remainder
            running -= halts
            total += running * probability
            weight = (running * probability + remainder)[..., None]
            x = run.transform(x)
            output = weight * x + (output if self.kind == "accumulated" else (1 - weight) * output)
        return output, cost


class Highway(Recurrence):
    """Gates mix a step's output with its input or, for `skip`, with the first step's input."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        self.skips = hparams.recurrence_type == "skip"
        self.letters = [letter for letter in "sti" if letter in hparams.get("gates_inputs", "i")]
        self.processings = _processings(hparams, len(self.letters))
        drops = hparams.gate_ffn_layer == "dense_dropconnect"
        rate = hparams.dropconnect_dropout if drops else 0
        widths = len(self.letters) * hparams.hidden_size, hparams.hidden_size
        bias = hparams.transform_bias_init
        self.gates = [Gate(hparams, widths, bias, rate, name="transform")]
        if not hparams.couple_carry_transform_gates:
            self.gates.append(Gate(hparams, widths, -bias, rate, name="carry"))

    def run(self, x: Tensor, run: Pass) -> tuple[Tensor, Tensor | None]:
        first = x
        for step in range(self.steps):
            y = run.transform(run.prepare(x, step))
            inputs = [
                processing({"s": x, "t": y, "i": first}[letter], training=run.training)
                for letter, processing in zip(self.letters, self.processings, strict=True)
            ]
            transform, *carry = (
                masked(ops.sigmoid(gate(inputs, training=run.training)), run.present)
                for gate in self.gates
            )
            x = transform * y + (carry[0] if carry else 1 - transform) * (
                first if self.skips else x
            )
        return x, None


class DepthwiseAttention(Recurrence):
    """Each step reads a weighted sum of the input and the earlier outputs, but not the last one."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        width = hparams.hidden_size
        self.depths = None
        if hparams.depth_embedding:
            self.depths = add_depth_table(self, self.steps + 1, width, "depths")
        widths = width, width if hparams.dwa_elements else 1
        self.attention = Gate(hparams, widths, 0, name="attention")

    def run(self, x: Tensor, run: Pass) -> tuple[Tensor, Tensor | None]:
        total = ops.zeros_like(x)
        for step in range(self.steps):
            y = run.transform(run.prepare(total, step))
            if self.depths is not None:
                x += depth_vectors(self.depths)[step]
            # Tensor2Tensor normalised over the channels, and its checkpoints depend on that.
            total += x * ops.exp(ops.log_softmax(self.attention([x])))
            x = y
        return x, None


class GatedRecurrence(Recurrence):
    """A cell with gates takes the place of the feed-forward sublayer. Subclasses give the cell."""

    biases: ClassVar[dict[str, float]]

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        widths = 2 * hparams.hidden_size, hparams.hidden_size
        self.processings = _processings(hparams, 2)
        self.gates = {
            name: Gate(hparams, widths, bias, name=name) for name, bias in self.biases.items()
        }

    def cell(self, y: Tensor, x: Tensor, memory: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the next state and memory, from the blocks' output and the last ones."""
        raise NotImplementedError

    def unroll(self, x: Tensor, run: Pass) -> tuple[Tensor, Tensor]:
        before, after = self.processings
        memory = ops.zeros_like(x)
        for step in range(self.steps):
            y = before(run.transform(run.prepare(x, step)), training=run.training)
            x, memory = self.cell(full(y), x, memory, run.present)
            x = full(after(x, training=run.training))
        return x, memory

    def run(self, x: Tensor, run: Pass) -> tuple[Tensor, Tensor | None]:
        return self.unroll(x, run)[0], None


class GRU(GatedRecurrence):
    biases: ClassVar = {"update": 1.0, "reset": 1.0, "candidate": 0.0}

    def cell(self, y: Tensor, x: Tensor, memory: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        update = masked(ops.sigmoid(self.gates["update"]([y, x])), present)
        reset = ops.sigmoid(self.gates["reset"]([y, x]))
        return (1 - update) * y + update * ops.tanh(self.gates["candidate"]([y, reset * x])), memory


class LSTM(GatedRecurrence):
    biases: ClassVar = dict.fromkeys(("input", "forget", "output", "input_modulation"), 0.0)

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        self.forget_bias = hparams.lstm_forget_bias
        self.returns_memory = hparams.use_memory_as_final_state

    def cell(self, y: Tensor, x: Tensor, memory: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        write, forget, read, candidate = (self.gates[name]([y, x]) for name in self.biases)
        memory *= ops.sigmoid(forget + self.forget_bias)
        memory += masked(ops.sigmoid(write) * ops.tanh(candidate), present)
        return ops.sigmoid(read) * ops.tanh(memory), memory

    def run(self, x: Tensor, run: Pass) -> tuple[Tensor, Tensor | None]:
        x, memory = self.unroll(x, run)
        return memory if self.returns_memory else x, None


RECURRENCES: dict[str, type[Recurrence]] = {
    "basic": Recurrence,
    "act": AdaptiveComputationTime,
    "highway": Highway,
    "skip": Highway,
    "dwa": DepthwiseAttention,
    "gru": GRU,
    "lstm": LSTM,
}


def _processings(hparams: HParams, count: int) -> list[Processing]:
    steps = hparams.layer_preprocess_sequence
    return [build_processing(hparams, steps, f"pre_{number}") for number in range(count)]
