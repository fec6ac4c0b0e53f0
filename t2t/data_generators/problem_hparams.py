"""What a problem tells a model about its features, and how `_rev` and `_copy` change that."""

import dataclasses
from typing import Any

from t2t.hparams import HParams

_OTHER_SIDE = {
    f"{side}{ending}": f"{other}{ending}"
    for side, other in [("inputs", "targets"), ("targets", "inputs")]
    for ending in ["", "_segmentation", "_position"]
}


class SpaceID:
    """Numbers for a feature's language or domain. Checkpoints hold an embedding for each."""

    GENERIC = 0
    IMAGE_LABEL = 1
    EN_CHR = 2
    EN_TOK = 3
    EN_BPE_TOK = 4
    FR_CHR = 5
    FR_TOK = 6
    DE_CHR = 7
    DE_TOK = 8
    DE_BPE_TOK = 9
    DIGIT_0 = 10
    DIGIT_1 = 11
    AUDIO_WAV = 12
    AUDIO_SPECTRAL = 13
    PARSE_CHR = 14
    PARSE_TOK = 15
    ZH_TOK = 16
    ICE_CHAR = 17
    ICE_TOK = 18
    ICE_PARSE_TOK = 19
    MK_TOK = 20
    CS_TOK = 21
    CS_CHR = 22
    DNA = 23
    REAL = 24
    IMAGE = 25
    PEPTIDE = 26
    PY_TOK = 27
    CPP_TOK = 28
    STROKES = 29
    PICKLED_PYTHON = 30


class TaskID:
    """What problems return from `global_task_id`."""

    EN_CHR = 2
    EN_CHR_SENT = 3
    EN_PR_HYP = 4
    EN_NLI = 5
    COLA = 6
    EN_Q_CONT = 7
    EN_SIM = 8
    EN_SENT_PAIR = 9
    THREE_CL_NLI = 10


@dataclasses.dataclass
class FeatureInfo:
    encoder: Any = None
    modality: str | None = None
    vocab_size: int | None = None
    space_id: int | None = None


def default_model_hparams() -> HParams:
    """The model hparams that problems read, with the values that change nothing."""
    return HParams(
        data_dir=None,
        prepend_mode="none",
        split_to_length=0,
        max_input_seq_length=0,
        max_target_seq_length=0,
    )


def default_problem_hparams() -> HParams:
    return HParams(
        modality={},
        vocab_size={},
        input_space_id=SpaceID.GENERIC,
        target_space_id=SpaceID.GENERIC,
        stop_at_eos=False,
        loss_multiplier=1.0,
        batch_size_multiplier=1,
    )


def swap_sides(by_feature: dict[str, Any]) -> None:
    """Exchanges the entries of inputs and targets, those of packing included."""
    swapped = {_OTHER_SIDE.get(name, name): value for name, value in by_feature.items()}
    by_feature.clear()
    by_feature.update(swapped)


def copy_inputs(by_feature: dict[str, Any]) -> None:
    """Gives the targets the entries of the inputs, those of packing included."""
    for name, other in _OTHER_SIDE.items():
        if name.startswith("inputs") and name in by_feature:
            by_feature[other] = by_feature[name]


def reverse(hparams: HParams) -> None:
    for by_feature in (hparams.modality, hparams.vocab_size, hparams.vocabulary):
        swap_sides(by_feature)
    hparams.input_space_id, hparams.target_space_id = (
        hparams.target_space_id or SpaceID.GENERIC,
        hparams.input_space_id or SpaceID.GENERIC,
    )


def copy(hparams: HParams) -> None:
    for by_feature in (hparams.modality, hparams.vocab_size, hparams.vocabulary):
        copy_inputs(by_feature)
    hparams.target_space_id = hparams.input_space_id
