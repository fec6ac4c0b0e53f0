"""CycleGAN (Zhu et al., 2017) on sequences of symbols. It learns a translation without pairs."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from t2t import registry
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear, project
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.models.cycle_gan import adversarial
from t2t.models.cycle_gan.sequence_convolution import (
    HalvingConvolution,
    ResidualConvolutions,
    in_pairs,
)
from t2t.models.model import Model, Output
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID, NUM_RESERVED_TOKENS, PAD_ID

_IMPOSSIBLE = -1e5  # A logit below any real output's score, and above what beam search reserves.


class _Symbols(Modality):
    """Each network has its own table. An EOS is copied and not learned, so it does not count."""

    def counted(self, targets: Tensor) -> Tensor:
        return targets >= NUM_RESERVED_TOKENS


class _Network(Layer):
    def __init__(self, symbols: int, hparams: HParams, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.width = hparams.hidden_size
        self.initializer = initializer_of(hparams)
        normal = keras.initializers.RandomNormal(stddev=1.0)
        self.table = self.add_weight((symbols, self.width), normal, autocast=False, name="table")

    def embed(self, ids: Tensor) -> Tensor:
        return ops.take(self.table, ids, axis=0)


class Generator(_Network):
    def __init__(self, symbols: int, others: int, hparams: HParams, *, name: str) -> None:
        super().__init__(symbols, hparams, name=name)
        self.block = ResidualConvolutions(
            self.width, hparams.kernel_height, hparams.dropout, self.initializer, name="block"
        )
        # Near-uniform at first, or the cycle loss would lock in whichever key chance suggests.
        faint = keras.initializers.RandomNormal(stddev=0.1 * self.width**-0.5)
        self.projection = Linear(self.width, others, faint, name="projection")

    def call(self, vectors: Tensor, present: Tensor, training: bool = False) -> Tensor:
        return self.block(vectors, present, training=training)

    def logits(self, vectors: Tensor) -> Tensor:
        logits = full(self.projection(vectors))
        return ops.where(ops.arange(logits.shape[-1]) < NUM_RESERVED_TOKENS, _IMPOSSIBLE, logits)


class Discriminator(_Network):
    """Scores each patch of `span` symbols. It reads `reach` more on either side."""

    def __init__(self, symbols: int, hparams: HParams, *, name: str) -> None:
        super().__init__(symbols, hparams, name=name)
        steps, size = hparams.num_compress_steps, hparams.kernel_height
        self.blocks = [
            ResidualConvolutions(
                self.width, size, hparams.dropout, self.initializer, name=f"block_{n}"
            )
            for n in range(steps)
        ]
        self.halvings = [
            HalvingConvolution(self.width, self.initializer, name=f"halving_{n}")
            for n in range(steps)
        ]
        self.verdict = Linear(self.width, 1, self.initializer, name="verdict")
        self.span, self.reach = 2**steps, sum(block.reach for block in self.blocks)

    def call(self, ids: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """Returns the patches' scores and their counts of symbols, each [batch, patches]."""
        vectors, present = ops.cast(self.embed(ids), self.compute_dtype), ids != PAD_ID
        for block in self.blocks:
            vectors = block(vectors, present, training=training)
        counts = full(ids >= NUM_RESERVED_TOKENS)[..., None]
        for halving in self.halvings:
            vectors, present = halving(vectors, present), present[:, ::2]
            counts = ops.sum(in_pairs(counts), axis=-1, keepdims=True)
        return full(self.verdict(vectors))[..., 0], counts[..., 0]


@registry.register_model
class CycleGAN(Model):
    """X is the domain of the inputs, and Y that of the targets."""

    headline_metric = (
        None  # Each score compares an input with its target, which is seldom its pair.
    )

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        x_size, y_size = task.vocab_sizes["inputs"], task.vocab_sizes["targets"]
        self.x_to_y = Generator(x_size, y_size, hparams, name="x_to_y")
        self.y_to_x = Generator(y_size, x_size, hparams, name="y_to_x")
        self.judge_of_x = Discriminator(x_size, hparams, name="judge_of_x")
        self.judge_of_y = Discriminator(y_size, hparams, name="judge_of_y")
        self.criterion = adversarial.CRITERIA[hparams.get("adversarial_loss", "least_squares")]
        self.seeds = keras.random.SeedGenerator(name="seeds")

    def make_modalities(self) -> dict[str, Modality]:
        kinds = [self.task.modalities.get(name, "nothing") for name in ("inputs", "targets")]
        if set(kinds) != {ModalityType.SYMBOL}:
            raise UserError(
                "cycle_gan turns sequences of symbols into sequences of symbols, but this problem "
                f"is {' to '.join(kinds)}. See docs/models/cycle-gan.md."
            )
        return {name: _Symbols(name=name) for name in ("inputs", "targets")}

    def call(self, features: Features, training: bool = False) -> Output:
        """Outside training, the loss is the targets' surprise, which only pairs make meaningful."""
        inputs, targets = features["inputs"], features["targets"]
        modality, length = self.modalities["targets"], ops.shape(targets)[1]
        weights = full(modality.counted(targets))
        padded = ops.pad(inputs, [(0, 0), (0, length)])
        logits = self._logits(self._translated(inputs), padded[:, :length], length)
        if not training:
            losses = {"targets": ops.sum(modality.surprise(logits, targets) * weights)}
            return Output(logits, weights, losses)

        # No row gives both of its sides, so even paired data shows no pair.
        x, y, hparams = inputs[::2], targets[1::2], self.hparams
        in_y, x_cycle, x_entropy = self._round_trip(x, y, self.x_to_y, self.y_to_x, self.judge_of_y)
        in_x, y_cycle, y_entropy = self._round_trip(y, x, self.y_to_x, self.x_to_y, self.judge_of_x)
        cycles = hparams.cycle_loss_multiplier1 * x_cycle + hparams.cycle_loss_multiplier2 * y_cycle
        sums = {"x_to_y_loss": in_y, "y_to_x_loss": in_x, "cycloss": cycles}
        if hparams.entropy_scale:
            sums["entropy"] = -hparams.entropy_scale * (x_entropy + y_entropy)
        # They are over half of the rows, and `weights` counts all.
        return Output(logits, weights, {name: 2 * total for name, total in sums.items()})

    def start_decoding(self, features: Features) -> Start:
        """All is computed here. A step only reads off its position."""
        start = super().start_decoding(features)
        inputs = ops.pad(features["inputs"], [(0, 0), (0, 1)])  # Steps past the end read the 0.
        memory = {"inputs": inputs, "vectors": self._translated(inputs)}
        return start._replace(memory=memory | {"offsets": start.memory["prefix_lengths"]})

    def decoding_step(
        self, ids: Tensor, index: Tensor, memory: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        batch, width = ops.shape(memory["inputs"])
        places = ops.minimum(memory["offsets"] + index, width - 1)[:, None]
        vectors, inputs = (
            tf.gather(memory[k], places, batch_dims=1) for k in ("vectors", "inputs")
        )
        logits = self._logits(vectors, inputs, 1)[:, 0]
        return ops.repeat(logits, ops.shape(ids)[0] // batch, axis=0), cache

    def _translated(self, inputs: Tensor) -> Tensor:
        return self.x_to_y(self.x_to_y.embed(inputs), inputs != PAD_ID)

    def _logits(self, vectors: Tensor, inputs: Tensor, length: Tensor) -> Tensor:
        """An output is as long as its input: where that has ended, only an EOS can stand."""
        logits = self.x_to_y.logits(ops.pad(vectors, [(0, 0), (0, length), (0, 0)])[:, :length])
        ending = ops.where(ops.arange(logits.shape[-1]) == EOS_ID, 0.0, _IMPOSSIBLE)
        return ops.where((inputs >= NUM_RESERVED_TOKENS)[..., None], logits, ending)

    def _round_trip(
        self, ids: Tensor, real: Tensor, there: Generator, back: Generator, judge: Discriminator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the adversarial loss, the cycle loss and the entropy, summed over symbols."""
        present, is_symbol = ids != PAD_ID, ids >= NUM_RESERVED_TOKENS
        logits = there.logits(there(there.embed(ids), present, training=True))
        log_chances, chances = ops.log_softmax(logits), ops.softmax(logits)
        drawn = ops.where(is_symbol, self._draw(chances), ids)
        log_chance = ops.take_along_axis(log_chances, drawn[..., None], axis=-1)[..., 0]
        game = self._game(judge, real, drawn, log_chance * full(is_symbol))

        # The way back reads the drawn symbols, and passes its gradient straight to their chances.
        table = ops.stop_gradient(ops.convert_to_tensor(back.table))
        nudge = project((chances - ops.stop_gradient(chances)) * full(is_symbol)[..., None], table)
        returned = back.logits(back(back.embed(drawn) + nudge, present, training=True))
        # The L1 distance between the returned distribution and the symbol's one-hot vector.
        distance = 2 * (1 - ops.exp(-self.modalities["inputs"].surprise(returned, ids)))
        entropy = -ops.sum(chances * log_chances, axis=-1)
        return game, *(ops.sum(one * full(is_symbol)) for one in (distance, entropy))

    def _game(self, judge: Discriminator, real: Tensor, fake: Tensor, log_chance: Tensor) -> Tensor:
        """Returns the sum of both players' losses. Each gets the gradient of its own alone."""
        criterion = self.criterion
        real_scores, real_counts = judge(real, training=True)
        scores, counts = judge(fake, training=True)
        of_judge = ops.sum(criterion.as_real(real_scores) * real_counts)
        of_judge += ops.sum(criterion.as_fake(scores) * counts)

        missed = criterion.as_real(ops.stop_gradient(scores))
        # A constant takes nothing from the expected gradient, and this one much from its noise.
        excess = (missed - criterion.as_real(criterion.undecided)) * counts
        costs = adversarial.sums_within_reach(excess, ops.shape(fake)[1], judge.span, judge.reach)
        steering = adversarial.policy_gradient(costs, log_chance)
        return of_judge + ops.sum(missed * counts) + ops.sum(steering)

    def _draw(self, chances: Tensor) -> Tensor:
        uniforms = keras.random.uniform((*ops.shape(chances)[:2], 1), seed=self.seeds)
        below = ops.cumsum(chances, axis=-1) <= uniforms
        return ops.minimum(ops.sum(ops.cast(below, "int32"), axis=-1), chances.shape[-1] - 1)
