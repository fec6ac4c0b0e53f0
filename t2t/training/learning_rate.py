"""Learning-rate schedules: products of named factors, such as `constant*linear_warmup`."""

import math

from t2t.errors import UserError
from t2t.hparams import HParams, keys
from t2t.hparams.rules import schedule_factors


def learning_rate(hparams: HParams, step: float, train_steps: int, spent: float = 0.0) -> float:
    """Returns the learning rate after `step` steps.

    `spent` is the share of `--train_minutes` that has passed.
    """
    steps = max(train_steps, 1)
    share = hparams.get("learning_rate_warmup_share", keys.OPTIONAL["learning_rate_warmup_share"])
    budget_factors = {
        "budget_decay": 1 - min(max(step / steps, spent), 1),
        "budget_warmup": min(max((step + 1) / steps, spent) / share, 1) if share else 1,
    }
    # Under accumulation the schedule counts updates, though `train_steps` counts batches.
    step /= hparams.optimizer_multistep_accumulate_steps or 1
    return math.prod(
        budget_factors[name]
        if name in budget_factors
        else _factor(name, hparams, step, train_steps)
        for name in schedule_factors(hparams)
    )


def _factor(name: str, hparams: HParams, step: float, train_steps: int) -> float:
    warmup, decay_steps = hparams.learning_rate_warmup_steps, hparams.learning_rate_decay_steps
    after_warmup = max(step - warmup, 0)
    match name:
        case "constant":
            return hparams.learning_rate_constant
        case "linear_warmup":
            return min(step / warmup, 1) if warmup else 1
        case "linear_decay":
            return min(max((train_steps - step) / decay_steps, 0), 1)
        case "cosdecay":
            return _half_cosine(step / decay_steps) if after_warmup else 1
        case "single_cycle_cos_decay":
            if train_steps <= warmup:
                raise UserError(f"{name} needs --train_steps above the {warmup} steps of warm-up.")
            return _half_cosine(after_warmup / (train_steps - warmup))
        case "multi_cycle_cos_decay":
            return _half_cosine(after_warmup / decay_steps)
        case "rsqrt_decay":
            return max(step, warmup, 1) ** -0.5
        case "rsqrt_normalized_decay":
            return (max(warmup, 1) / max(step, warmup, 1)) ** 0.5
        case "exp_decay":
            return _exponential(hparams, after_warmup)
        case "rsqrt_hidden_size":
            return hparams.hidden_size**-0.5
        case "legacy":
            # Early releases of Tensor2Tensor saved the name as "Adam".
            correction = 0.002 if "adam" in hparams.optimizer.lower() else 1
            return hparams.learning_rate * correction * _legacy(hparams, step)
    raise UserError(f"Unknown factor {name!r} in learning_rate_schedule.")


def _legacy(hparams: HParams, step: float) -> float:
    warmup, scheme = hparams.learning_rate_warmup_steps, hparams.learning_rate_decay_scheme
    if scheme == "noam":
        rise = (step + 1) * max(warmup, 1) ** -1.5
        return 5000 * hparams.hidden_size**-0.5 * min(rise, (step + 1) ** -0.5)
    if step < warmup:
        return 0.01 ** (1 - step / warmup)
    match scheme:
        case "exp":
            return _exponential(hparams, step - warmup)
        case "cosine":
            return _half_cosine(step / hparams.learning_rate_cosine_cycle_steps)
        case "cyclelinear10x":
            return 3 * (1.1 - abs(step / max(warmup, 1) % 2 - 1))
        case "piecewise":
            passed = sum(step > boundary for boundary in hparams.learning_rate_boundaries)
            return [1, *hparams.learning_rate_multiples][passed]
        case "sqrt":
            return 500 / max(step - warmup, 1) ** 0.5
    return 1


def _half_cosine(phase: float) -> float:
    return (1 + math.cos(math.pi * phase)) / 2


def _exponential(hparams: HParams, steps: float) -> float:
    periods = steps / hparams.learning_rate_decay_steps
    periods = math.floor(periods) if hparams.learning_rate_decay_staircase else periods
    return hparams.learning_rate_decay_rate**periods
