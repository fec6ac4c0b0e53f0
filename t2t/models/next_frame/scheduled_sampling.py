"""Whether training goes on from the true frame or the predicted one (Bengio et al., 2015)."""

from keras import ops

from t2t.hparams import HParams
from t2t.layers.noise import Noise
from t2t.models.next_frame.lesson import exponential_rise, linear_rise
from t2t.tensors import Tensor


def takes_prediction(hparams: HParams, step: Tensor, noise: Noise) -> Tensor:
    """Decides for each clip, and returns bool [batch]."""
    draws, share = noise.uniform(()), share_of_predictions(hparams, step)
    if hparams.scheduled_sampling_mode != "count":
        return draws < share
    ranks = ops.sum(ops.cast(draws[:, None] > draws, "float32"), axis=1)
    return ranks < ops.round(share * ops.cast(ops.shape(draws)[0], "float32"))


def share_of_predictions(hparams: HParams, step: Tensor) -> Tensor:
    steps, most = hparams.scheduled_sampling_decay_steps, hparams.scheduled_sampling_max_prob
    match hparams.scheduled_sampling_mode:
        case "ground_truth_only":
            return 0.0
        case "prediction_only":
            return 1.0
        case "prob":
            return ops.minimum(step / steps, 1.0)
        case "prob_inverse_exp":
            return most * exponential_rise(step, steps)
        case "prob_inverse_lin":
            return most * exponential_rise(step, steps // 4) * linear_rise(step, steps)
        case "count":
            k = hparams.scheduled_sampling_k
            return 1 - k / (k + ops.exp(step / k))
    raise ValueError(f"Unknown mode {hparams.scheduled_sampling_mode!r}.")
