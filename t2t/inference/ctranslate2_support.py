"""Which models CTranslate2 can express."""

from collections.abc import Iterator

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.engine import Search

# The rows of the position tables. Exports hold them, so a change needs a new export format.
MAX_POSITIONS = 4096

_PRE_NORM, _POST_NORM = ("n", "a"), ("", "an")


def check(experiment: Experiment) -> None:
    """Refuses a model that CTranslate2 would compute differently, with each reason."""
    if reasons := list(_obstacles(experiment)):
        listing = "".join(f"\n  {reason}" for reason in reasons)
        raise UserError(f"CTranslate2 cannot run this model:{listing}\nUse the engine tensorflow.")


def check_seed(seed: int, search: Search) -> None:
    if seed >= 0 and search.temperature:
        raise UserError(
            "CTranslate2 cannot repeat a sample from a seed. Leave the seed out, or use the "
            "engine tensorflow."
        )


def is_pre_norm(hparams: HParams) -> bool:
    return _processing(hparams) == _PRE_NORM


def _processing(hparams: HParams) -> tuple[str, ...]:
    """The steps before and after each part of a block, less dropout."""
    sequences = hparams.layer_preprocess_sequence, hparams.layer_postprocess_sequence
    return tuple("" if steps == "none" else steps.replace("d", "") for steps in sequences)


def _obstacles(experiment: Experiment) -> Iterator[str]:
    hparams, modalities = experiment.hparams, experiment.task.modalities
    if experiment.task.shapes:
        yield "It is a model of images or video."
    elif experiment.task.is_classification:
        yield "It is a classifier."
    elif set(modalities.values()) != {ModalityType.SYMBOL} or len(modalities) > 2:
        yield "Its features are not just ids of inputs and targets."
    if experiment.model_name != "transformer":
        yield f"It is {experiment.model_name}, and only transformer is converted."
        return

    attention = hparams.self_attention_type
    if attention not in ("dot_product", "dot_product_relative"):
        yield f"self_attention_type={attention}: its relative attention is Shaw's alone."
    elif attention == "dot_product_relative" and hparams.pos in ("timing", "emb"):
        yield f"pos={hparams.pos}: it has no absolute positions beside relative attention."
    if hparams.norm_type != "layer":
        yield f"norm_type={hparams.norm_type}: it always normalises."
    if _processing(hparams) not in (_PRE_NORM, _POST_NORM):
        yield (
            f"layer_preprocess_sequence={hparams.layer_preprocess_sequence} with "
            f"layer_postprocess_sequence={hparams.layer_postprocess_sequence}: it has n with da, "
            "and none with dan."
        )
    width = hparams.hidden_size
    if (hparams.attention_key_channels or width) != (hparams.attention_value_channels or width):
        yield "attention_key_channels and attention_value_channels: it needs them equal."
    if hparams.ffn_layer == "conv_relu_conv" and hparams.conv_first_kernel > 1:
        yield "ffn_layer=conv_relu_conv: its feed-forward layers do not convolve."
    if hparams.proximity_bias:
        yield "proximity_bias: it has no such bias."
    if hparams.unidirectional_encoder and experiment.task.has_inputs:
        yield "unidirectional_encoder: its encoder sees both ways."
    if hparams.prepend_mode == "prepend_inputs_full_attention":
        yield f"prepend_mode={hparams.prepend_mode}: its decoder only looks back."
