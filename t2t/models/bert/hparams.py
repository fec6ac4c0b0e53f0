"""The hparams sets of `bert`, for pretraining and for fine-tuning."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1


@registry.register_hparams
def bert_base() -> HParams:
    """Devlin et al. (2019). The schedule spans --train_steps or --train_minutes."""
    return basic_params1().replace(
        hidden_size=768,
        filter_size=3072,
        num_heads=12,
        num_hidden_layers=12,
        embedding_size=0,  # As wide as the layers.
        max_positions=512,
        norm_epsilon=1e-12,
        initializer="truncated_normal",
        initializer_gain=0.02,
        attention_dropout=0.1,
        label_smoothing=0.0,
        batch_size=8192,
        batch_shuffle_size=0,  # Examples are shuffled already.
        max_length=511,
        # Pretraining
        pretraining="masked",
        mask_rate=0.15,
        generator_share=1 / 3,
        detection_weight=50.0,
        # Answer spans
        doc_stride=128,
        max_question_length=256,
        max_answer_length=0,  # That of the longest answer in training, and at least 30.
        # Optimizer
        optimizer="adam_w",
        optimizer_adam_beta1=0.9,
        optimizer_adam_beta2=0.999,
        optimizer_adam_w_weight_decay=0.01,
        optimizer_adam_w_decays_vectors=False,
        optimizer_layer_rate_decay=1.0,
        weight_decay=0.0,
        clip_grad_norm=1.0,
        learning_rate_schedule="constant*budget_warmup*linear_warmup*budget_decay",
        learning_rate_warmup_steps=10,  # The first step alone may use up a short warm-up in time.
        learning_rate_constant=1e-4,
        learning_rate_warmup_share=0.01,
    )


@registry.register_hparams
def bert_large() -> HParams:
    return bert_base().replace(
        hidden_size=1024, filter_size=4096, num_heads=16, num_hidden_layers=24, generator_share=0.25
    )


@registry.register_hparams
def bert_small() -> HParams:
    """The size that Turc et al. (2019) call small."""
    return bert_base().replace(
        hidden_size=512,
        filter_size=2048,
        num_heads=8,
        num_hidden_layers=4,
        generator_share=0.25,
        learning_rate_constant=5e-4,
        learning_rate_warmup_share=0.05,
    )


@registry.register_hparams
def bert_tiny() -> HParams:
    """The size that Turc et al. (2019) call tiny, set to learn within minutes on a CPU."""
    return bert_base().replace(
        hidden_size=128,
        filter_size=512,
        num_heads=2,
        num_hidden_layers=2,
        generator_share=0.5,
        mask_rate=0.3,  # A short run needs more targets. See Wettig et al. (2023).
        detection_weight=5.0,
        initializer_gain=0.05,
        attention_dropout=0.0,
        layer_prepostprocess_dropout=0.0,
        batch_size=1024,
        max_length=127,
        optimizer="muon",
        optimizer_adam_beta2=0.98,
        optimizer_muon_weight_decay=0.1,
        learning_rate_constant=0.005,
        learning_rate_warmup_share=0.05,
    )


def _for_finetuning(hparams: HParams, learning_rate: float, layer_rate_decay: float) -> HParams:
    """The learning rates fall from the head down, as in Clark et al. (2020)."""
    return hparams.replace(
        batch_size=512,
        max_length=383,
        max_input_seq_length=383,
        attention_dropout=0.1,
        layer_prepostprocess_dropout=0.1,
        optimizer="adam_w",
        optimizer_adam_beta2=0.999,
        optimizer_adam_epsilon=1e-8,
        optimizer_layer_rate_decay=layer_rate_decay,
        learning_rate_constant=learning_rate,
        learning_rate_warmup_share=0.1,
    )


@registry.register_hparams
def bert_base_finetune() -> HParams:
    return _for_finetuning(bert_base(), 1.5e-4, 0.8)


@registry.register_hparams
def bert_large_finetune() -> HParams:
    return _for_finetuning(bert_large(), 5e-5, 0.9)


@registry.register_hparams
def bert_small_finetune() -> HParams:
    return _for_finetuning(bert_small(), 3e-4, 0.8)


@registry.register_hparams
def bert_tiny_finetune() -> HParams:
    return _for_finetuning(bert_tiny(), 1e-3, 0.8)
