"""Tensor2Tensor's hparams sets for pretraining `transformer_tall`, and for fine-tuning it."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.transformer.hparams import transformer_tall

_COSINE = "linear_warmup*constant*cosdecay"
# With the schedule `pretrain`, these train and evaluate the secondary tasks alone.
_SECONDARY_TASKS = {
    "multiproblem_reweight_label_loss": True,
    "multiproblem_schedule_max_examples": 0,
    "multiproblem_target_eval_only": True,
}


@registry.register_hparams
def transformer_tall_pretrain_lm() -> HParams:
    rate = 2e-4
    return transformer_tall().replace(
        learning_rate_constant=rate,
        learning_rate_decay_steps=5_000_000,
        learning_rate_schedule=_COSINE,
        multiproblem_schedule_max_examples=5e8,
        optimizer="adam_w",
        optimizer_adam_beta2=0.999,
        optimizer_adam_epsilon=1e-8,
        weight_decay=0.01 * rate,
    )


@registry.register_hparams
def transformer_tall_finetune_textclass() -> HParams:
    return transformer_tall().replace(
        learning_rate_constant=6.25e-5,
        learning_rate_decay_steps=25_000,
        learning_rate_schedule="linear_warmup*constant*linear_decay",
        learning_rate_warmup_steps=50,
        multiproblem_label_weight=0.95,
        **_SECONDARY_TASKS,
    )


@registry.register_hparams
def transformer_tall_train_tied() -> HParams:
    """Summaries from a language model, trained from scratch."""
    return transformer_tall().replace(
        learning_rate_constant=2e-4,
        learning_rate_decay_steps=150_000,
        learning_rate_schedule=_COSINE,
        learning_rate_warmup_steps=8000,
        multiproblem_label_weight=1.0,
        multiproblem_max_input_length=750,
        multiproblem_max_target_length=100,
        optimizer="true_adam",
        **_SECONDARY_TASKS,
    )


@registry.register_hparams
def transformer_tall_finetune_tied() -> HParams:
    return transformer_tall_train_tied().replace(
        learning_rate_constant=5e-5,
        learning_rate_decay_steps=80_000,
        learning_rate_warmup_steps=100,
    )
