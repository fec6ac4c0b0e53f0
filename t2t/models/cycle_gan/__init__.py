"""CycleGAN (Zhu et al., 2017) for sequences, which learns to translate from unpaired text."""

from t2t.hparams import keys, rules
from t2t.models.cycle_gan.hparams import AUTOENCODER_HPARAMS
from t2t.models.family import BASE

_ODD = rules.Bound(lambda value: value > 0 and value % 2, "odd and at least 1")

FAMILY = BASE.but(
    architecture=("kernel_height", "num_compress_steps"),
    adjustable=("adversarial_loss", "dropout"),
    inert={
        keys.UNREAD: (
            *keys.MODEL_SPECIFIC, *keys.TRANSFORMER, "multiply_embedding_mode", "num_hidden_layers",
            "symbol_dropout",
        ),
        "It belongs to an autoencoder, from whose hparams set this one was derived.": tuple(
            AUTOENCODER_HPARAMS
        ),
        "Each network has its own embeddings, whose number the problem gives.": (
            "bottom", "shared_embedding", "shared_embedding_and_softmax_weights", "top",
            "vocab_divisor", "vocab_size",
        ),
        "The targets are not labels, so there is nothing to smooth.": ("label_smoothing",),
    },
    refused={
        "do_residual_compress": (False, "more blocks between a discriminator's halvings"),
        "pack_dataset": (False, "a discriminator that scores each example of a pack"),
        "prepend_mode": ("none", "inputs before their own targets"),
    },
    choices={"adversarial_loss": ("least_squares", "cross_entropy")},
    bounds={
        rules.BELOW_ONE: ("dropout",),
        rules.NON_NEGATIVE: (
            "cycle_loss_multiplier1", "cycle_loss_multiplier2", "entropy_scale",
            "num_compress_steps",
        ),
        _ODD: ("kernel_height",),
    },
    tf1_refused={
        "body/cycle_gan/": (
            "This is a cycle_gan of Tensor2Tensor. Its generators were trained with the wrong "
            "sign, both towards the targets, and its output layer was never trained, so the "
            "weights hold no translation. Train the model again. See docs/models/cycle-gan.md."
        )
    },
    has_headline_metric=False,
)  # fmt: skip
