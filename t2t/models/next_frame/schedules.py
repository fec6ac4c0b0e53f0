"""What changes with the training step: scheduled sampling, warm-ups and the KL term's weight."""

import math

from keras import ops

from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.tensors import Tensor

_FLOOR = 0.01


def uses_prediction(hparams: HParams, step: Tensor, noise: Noise) -> Tensor:
    """Whether each clip continues from its predicted frame (Bengio et al., 2015), bool [batch]."""
    draws, share = noise.uniform(()), sampling_probability(hparams, step)
    if hparams.scheduled_sampling_mode != "count":
        return draws < share
    ranks = ops.sum(ops.cast(draws[:, None] > draws, "float32"), axis=1)
    return ranks < ops.round(share * ops.cast(ops.shape(draws)[0], "float32"))


def sampling_probability(hparams: HParams, step: Tensor) -> Tensor:
    steps, max_prob = hparams.scheduled_sampling_decay_steps, hparams.scheduled_sampling_max_prob
    match hparams.scheduled_sampling_mode:
        case "ground_truth_only":
            return 0.0
        case "prediction_only":
            return 1.0
        case "prob":
            return ops.minimum(step / steps, 1.0)
        case "prob_inverse_exp":
            return max_prob * exponential_warmup(step, steps)
        case "prob_inverse_lin":
            return max_prob * exponential_warmup(step, steps // 4) * linear_warmup(step, steps)
        case "count":
            k = hparams.scheduled_sampling_k
            return 1 - k / (k + ops.exp(step / k))
    raise ValueError(f"Unknown mode {hparams.scheduled_sampling_mode!r}.")


def linear_warmup(step: Tensor, steps: float) -> Tensor:
    """From 0.01 at the start to 1 after `steps`."""
    return _FLOOR + (1 - _FLOOR) * ops.minimum(step / steps, 1.0) if steps else 1.0


def exponential_warmup(step: Tensor, steps: float) -> Tensor:
    """From 0.01 at the start to 1 after `steps`, by a constant factor per step."""
    return _FLOOR ** ops.maximum(1 - step / steps, 0.0) if steps else 1.0


def kl_weight(hparams: HParams, step: Tensor, noise: Noise) -> Tensor:
    """Is 0 in the first two stages, and then rises to its full value at `anneal_end`."""
    start = hparams.num_iterations_1st_stage + hparams.num_iterations_2nd_stage
    steps = max(hparams.anneal_end - start, 1)
    done = ops.clip(step - start, 0.0, steps)
    decay = 1 - done / steps
    if hparams.latent_loss_multiplier_schedule == "constant":
        decay = 0.0
    elif hparams.latent_loss_multiplier_schedule == "noisy_linear_cosine_decay":
        noisy = decay + noise.normal(())[0] * (1 + done) ** -0.275  # Bello et al. (2017)
        decay = noisy * (1 + ops.cos(math.pi * done / steps)) / 2 + 0.001
    fraction = ops.where(step > hparams.anneal_end, 1.0, ops.maximum(1 - decay, 0.0))
    return hparams.latent_loss_multiplier * ops.where(step < start, 0.0, fraction)
