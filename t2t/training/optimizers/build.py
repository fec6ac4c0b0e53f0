"""From hparams and gin to an optimizer."""

from t2t import settings
from t2t.errors import UserError
from t2t.hparams import HParams, rules
from t2t.training.optimizers.adafactor import Adafactor
from t2t.training.optimizers.adam import Adam, AdamW, Lamb
from t2t.training.optimizers.keras_optimizer import KerasOptimizer
from t2t.training.optimizers.momentum import Lars, Momentum
from t2t.training.optimizers.muon import Muon
from t2t.training.optimizers.optimizer import Optimizer
from t2t.training.optimizers.wrappers import Lookahead, WeightAverage


def build_optimizer(hparams: HParams) -> Optimizer:
    """Returns gin's optimizer or else the named one, in the wrappers that the hparams ask for."""
    hparams = settings.with_optional_keys(hparams)
    chosen = settings.TrainingParts().optimizer or _from_hparams
    optimizer = chosen(hparams) if callable(chosen) and not isinstance(chosen, type) else chosen
    if not isinstance(optimizer, Optimizer):
        raise UserError(
            "gin's training.optimizer must be an optimizer, such as @Lamb() with its parentheses, "
            "or a function from the hparams to one."
        )
    if hparams.optimizer_lookahead_steps:
        optimizer = Lookahead(
            optimizer, hparams.optimizer_lookahead_steps, hparams.optimizer_lookahead_share
        )
    if hparams.optimizer_ema_decay:
        optimizer = WeightAverage(optimizer, hparams.optimizer_ema_decay)
    return optimizer


def _from_hparams(hparams: HParams) -> Optimizer:
    adam = (
        hparams.optimizer_adam_beta1,
        hparams.optimizer_adam_beta2,
        hparams.optimizer_adam_epsilon,
    )
    match rules.optimizer_name(hparams):
        case "adam_w":
            return AdamW(
                *adam,
                hparams.optimizer_adam_w_weight_decay,
                hparams.weight_decay,
                hparams.get("optimizer_adam_w_decays_vectors", True),
                hparams.get("optimizer_layer_rate_decay", 1.0),
            )
        case "muon":
            return Muon(Adam(*adam), hparams.optimizer_muon_weight_decay)
        case "lamb":
            return Lamb(*adam, hparams.optimizer_lamb_weight_decay)
        case "adafactor":
            return Adafactor(
                hparams.optimizer_adafactor_beta1,
                hparams.optimizer_adafactor_beta2,
                hparams.optimizer_adafactor_decay_type,
                hparams.optimizer_adafactor_memory_exponent,
                hparams.optimizer_adafactor_clipping_threshold,
                hparams.optimizer_adafactor_factored,
                hparams.optimizer_adafactor_multiply_by_parameter_scale,
            )
        case "momentum":
            return Momentum(
                hparams.optimizer_momentum_momentum, hparams.optimizer_momentum_nesterov
            )
        case "lars":
            return Lars(
                hparams.optimizer_momentum_momentum,
                hparams.optimizer_lars_weight_decay,
                hparams.optimizer_lars_trust,
            )
        # Keras's rules, with TensorFlow 1's constants.
        case "sgd":
            return KerasOptimizer("SGD")
        case "adagrad":
            return KerasOptimizer("Adagrad", {"epsilon": 0.0})
        case "ftrl":
            return KerasOptimizer("Ftrl")
        case "rms_prop":
            return KerasOptimizer("RMSprop", {"epsilon": 1e-10}, initial={"velocity": 1.0})
    return Adam(*adam)
