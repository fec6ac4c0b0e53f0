"""The switches of the architecture, and the recipe for fine-tuning."""

from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1


def pretrained_base() -> HParams:
    """The schedule spans --train_steps or --train_minutes, or without either, `train_epochs`."""
    return basic_params1().replace(
        num_encoder_layers=0,
        num_decoder_layers=0,
        attention_key_channels=0,
        attention_value_channels=0,
        layer_preprocess_sequence="n",
        layer_postprocess_sequence="da",
        multiply_embedding_mode="",
        embedding_norm=False,
        ffn_activation="relu",
        gated_ffn=False,
        logits_bias=False,
        scale_attention=True,
        scale_outputs=False,  # By hidden_size ** -0.5, before the logits.
        tie_word_embeddings=True,
        use_bias=True,
        # The model itself puts these ids before each input, and before each output.
        source_start_ids=[],
        target_start_ids=[0],
        initializer="truncated_normal",
        initializer_gain=0.02,
        # Fine-tuning
        attention_dropout=0.0,
        layer_prepostprocess_dropout=0.1,
        relu_dropout=0.0,
        label_smoothing=0.0,
        batch_size=512,
        train_epochs=3.0,
        optimizer="adam_w",
        optimizer_adam_beta1=0.9,
        optimizer_adam_beta2=0.98,
        optimizer_adam_epsilon=1e-8,
        weight_decay=0.0,
        clip_grad_norm=1.0,
        learning_rate_schedule="constant*budget_warmup*linear_warmup*budget_decay",
        learning_rate_warmup_steps=10,  # The first step alone may use up a short warm-up in time.
        learning_rate_warmup_share=0.05,
        learning_rate_constant=5e-5,
    )
