"""Transcribing recordings."""

from typing import NoReturn

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import keys
from t2t.inference.task_kind import TaskKind, lazy


def _refuse_export(*_: object) -> NoReturn:
    raise UserError(
        "A model of speech cannot be exported or served, since its filterbanks are computed "
        "outside the graph. Its run folder stands alone: use it with t2t-decoder or t2t.load."
    )


def _preprocessing(run: Experiment) -> object:
    return [run.hparams.get(key) for key in keys.FILTERBANKS]


KIND = TaskKind(
    matches=lambda run: run.task.is_speech,
    load=lazy("t2t.tasks.speech.transcriber:Transcriber.of_models"),
    decode_file=lazy("t2t.tasks.speech.decoding:decode_file"),
    decode_split=lazy("t2t.tasks.speech.decoding:decode_split"),
    signatures=_refuse_export,
    evaluator=lazy("t2t.tasks.speech.evaluation:evaluator"),
    reads_text=False,
    export_options=_refuse_export,
    preprocessing=_preprocessing,
)
