"""The hparams set of `text_cnn`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1


@registry.register_hparams
def text_cnn_base() -> HParams:
    return basic_params1().replace(
        filter_sizes=[2, 3, 4, 5],
        num_filters=128,
        output_dropout=0.4,
        max_length=256,
        # Training
        initializer="uniform_unit_scaling",
        initializer_gain=1.0,
        learning_rate_decay_scheme="noam",
        learning_rate_warmup_steps=4000,
        optimizer_adam_beta1=0.9,
        optimizer_adam_beta2=0.98,
        optimizer_adam_epsilon=1e-9,
        clip_grad_norm=0.0,
        weight_decay=0.0,
        # Without effect
        num_hidden_layers=6,
        num_sampled_classes=0,
        shared_embedding_and_softmax_weights=True,
        symbol_modality_num_shards=16,
    )
