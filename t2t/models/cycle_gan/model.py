"""CycleGAN (Zhu et al., 2017) on sequences of symbols. It learns a translation without pairs."""

from typing import Any

import keras
from keras import ops

from t2t import backend, registry
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.linear import project
from t2t.layers.precision import full
from t2t.modalities.modality import Modality
from t2t.models.cycle_gan.layers import IMPOSSIBLE_LOGIT, Discriminator, Generator
from t2t.models.cycle_gan.losses import CRITERIA, policy_gradient, sum_over_receptive_fields
from t2t.models.model import Model, Output
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID, NUM_RESERVED_TOKENS, PAD_ID


class _Symbols(Modality):
    """Each network has its own table. An EOS is copied and not learned, so it does not count."""

    def counted(self, targets: Tensor) -> Tensor:
        return targets >= NUM_RESERVED_TOKENS


@registry.register_model
class CycleGAN(Model):
    """X is the domain of the inputs, and Y that of the targets."""

    # Each metric compares an input with its target, and in unpaired data they are unrelated.
    headline_metric = None

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        x_size, y_size = task.vocab_sizes["inputs"], task.vocab_sizes["targets"]
        self.x_to_y = Generator(x_size, y_size, hparams, name="x_to_y")
        self.y_to_x = Generator(y_size, x_size, hparams, name="y_to_x")
        # Checkpoints store these two layer names, so they stay.
        self.discriminator_x = Discriminator(x_size, hparams, name="judge_of_x")
        self.discriminator_y = Discriminator(y_size, hparams, name="judge_of_y")
        self.criterion = CRITERIA[hparams.get("adversarial_loss", "least_squares")]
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
        """Outside training, the loss is the targets' cross-entropy, which needs paired data."""
        inputs, targets = features["inputs"], features["targets"]
        modality, length = self.modalities["targets"], ops.shape(targets)[1]
        weights = full(modality.counted(targets))
        padded = ops.pad(inputs, [(0, 0), (0, length)])
        logits = self._logits(self._generate(inputs), padded[:, :length], length)
        if not training:
            nll = modality.negative_log_likelihood(logits, targets)
            return Output(logits, weights, {"targets": ops.sum(nll * weights)})

        # Each row gives only one of its sides, so the model sees no pair even in paired data.
        x, y, hparams = inputs[::2], targets[1::2], self.hparams
        g, f = self.x_to_y, self.y_to_x
        g_loss, x_cycle, x_entropy = self._cycle(x, y, g, f, self.discriminator_y)
        f_loss, y_cycle, y_entropy = self._cycle(y, x, f, g, self.discriminator_x)
        cycles = hparams.cycle_loss_multiplier1 * x_cycle + hparams.cycle_loss_multiplier2 * y_cycle
        sums = {"x_to_y_loss": g_loss, "y_to_x_loss": f_loss, "cycloss": cycles}
        if hparams.entropy_scale:
            sums["entropy"] = -hparams.entropy_scale * (x_entropy + y_entropy)
        # The sums are over half of the rows, while `weights` counts all of them.
        return Output(logits, weights, {name: 2 * total for name, total in sums.items()})

    def start_decoding(self, features: Features) -> Start:
        """Runs the generator on the whole input. Each step then only looks up its position."""
        start = super().start_decoding(features)
        inputs = ops.pad(features["inputs"], [(0, 0), (0, 1)])  # Steps past the end read the 0.
        memory = {"inputs": inputs, "vectors": self._generate(inputs)}
        return start._replace(memory=memory | {"offsets": start.memory["prefix_lengths"]})

    def decoding_step(
        self, ids: Tensor, index: Tensor, memory: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        batch, width = ops.shape(memory["inputs"])
        positions = ops.minimum(memory["offsets"] + index, width - 1)[:, None]
        vectors = backend.gather_rows(memory["vectors"], positions)
        inputs = backend.gather_rows(memory["inputs"], positions)
        logits = self._logits(vectors, inputs, 1)[:, 0]
        return ops.repeat(logits, ops.shape(ids)[0] // batch, axis=0), cache

    def _generate(self, inputs: Tensor) -> Tensor:
        return self.x_to_y(self.x_to_y.embed(inputs), inputs != PAD_ID)

    def _logits(self, vectors: Tensor, inputs: Tensor, length: Tensor) -> Tensor:
        """An output is as long as its input: past the input's end, only EOS is possible."""
        logits = self.x_to_y.logits(ops.pad(vectors, [(0, 0), (0, length), (0, 0)])[:, :length])
        ending = ops.where(ops.arange(logits.shape[-1]) == EOS_ID, 0.0, IMPOSSIBLE_LOGIT)
        return ops.where((inputs >= NUM_RESERVED_TOKENS)[..., None], logits, ending)

    def _cycle(
        self,
        ids: Tensor,
        real: Tensor,
        generator: Generator,
        inverse: Generator,
        discriminator: Discriminator,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the adversarial loss, the cycle loss and the entropy, summed over symbols."""
        present, is_symbol = ids != PAD_ID, ids >= NUM_RESERVED_TOKENS
        logits = generator.logits(generator(generator.embed(ids), present, training=True))
        log_probs, probs = ops.log_softmax(logits), ops.softmax(logits)
        sampled = ops.where(is_symbol, self._sample(probs), ids)
        log_prob = ops.take_along_axis(log_probs, sampled[..., None], axis=-1)[..., 0]
        weights = full(is_symbol)
        adversarial_loss = self._adversarial_loss(discriminator, real, sampled, log_prob * weights)

        # The inverse reads the sampled symbols, with a straight-through gradient to `probs`.
        table = ops.stop_gradient(ops.convert_to_tensor(inverse.table))
        straight_through = project((probs - ops.stop_gradient(probs)) * weights[..., None], table)
        vectors = inverse(inverse.embed(sampled) + straight_through, present, training=True)
        nll = self.modalities["inputs"].negative_log_likelihood(inverse.logits(vectors), ids)
        # The L1 distance between the reconstruction and the symbol's one-hot vector.
        distance = 2 * (1 - ops.exp(-nll))
        entropy = -ops.sum(probs * log_probs, axis=-1)
        return adversarial_loss, ops.sum(distance * weights), ops.sum(entropy * weights)

    def _adversarial_loss(
        self, discriminator: Discriminator, real: Tensor, fake: Tensor, log_prob: Tensor
    ) -> Tensor:
        """Sums the losses of both networks. Each gets the gradient of its own loss only."""
        criterion = self.criterion
        real_scores, real_counts = discriminator(real, training=True)
        scores, counts = discriminator(fake, training=True)
        discriminator_loss = ops.sum(criterion.as_real(real_scores) * real_counts)
        discriminator_loss += ops.sum(criterion.as_fake(scores) * counts)

        generator_losses = criterion.as_real(ops.stop_gradient(scores))
        # A constant baseline leaves the expected gradient unchanged, and lowers its variance.
        advantage = (generator_losses - criterion.as_real(criterion.equilibrium)) * counts
        costs = sum_over_receptive_fields(
            advantage, ops.shape(fake)[1], discriminator.patch_size, discriminator.radius
        )
        reinforce = policy_gradient(costs, log_prob)
        return discriminator_loss + ops.sum(generator_losses * counts) + ops.sum(reinforce)

    def _sample(self, probs: Tensor) -> Tensor:
        uniforms = keras.random.uniform((*ops.shape(probs)[:2], 1), seed=self.seeds)
        below = ops.cumsum(probs, axis=-1) <= uniforms
        return ops.minimum(ops.sum(ops.cast(below, "int32"), axis=-1), probs.shape[-1] - 1)
