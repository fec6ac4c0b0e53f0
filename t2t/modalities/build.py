"""Makes the modalities of a task, sharing tables as the hparams say."""

import functools
from typing import Any

from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.modalities.class_label import ClassLabelModality
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.modalities.multi_task import ReweightedTasksModality
from t2t.modalities.speech import SpeechModality
from t2t.modalities.symbol import SymbolModality, SymbolTable, UnpaddedSymbolModality

_SYMBOLS = {
    ModalityType.SYMBOL: SymbolModality,
    ModalityType.SYMBOL_WEIGHTS_ALL: UnpaddedSymbolModality,
}


def build_modalities(task: Task, hparams: HParams, pooled_width: int = 0) -> dict[str, Modality]:
    """A classifier or an untied softmax reads `pooled_width` values, or else `hidden_size`."""
    width = hparams.hidden_size
    scale = width**0.5 if hparams.multiply_embedding_mode == "sqrt_depth" else 1.0
    sizes = {name: task.table_size(name, hparams.vocab_divisor) for name in task.vocab_sizes}
    # Vocabularies of different sizes switch all tying off, as in Tensor2Tensor.
    same_size = sizes.get("inputs", sizes.get("targets")) == sizes.get("targets")
    tied = hparams.shared_embedding_and_softmax_weights and same_size
    shared: dict[int, SymbolTable] = {}

    modalities: dict[str, Modality] = {}
    for name, kind in sorted(task.modalities.items()):
        if kind in _SYMBOLS:
            embedding = shared.get(sizes[name]) or SymbolTable(sizes[name], width, name="embedding")
            if tied or hparams.shared_embedding:
                shared[sizes[name]] = embedding
            has_softmax = name == "targets" and not tied
            shape = sizes[name], pooled_width or width
            softmax = SymbolTable(*shape, name="softmax") if has_softmax else None
            dropout = hparams.symbol_dropout
            make: Any = _SYMBOLS[kind]
            if task.subtasks and hparams.multiproblem_reweight_label_loss:
                make = functools.partial(
                    ReweightedTasksModality,
                    task_ids=[one.id for one in task.subtasks],
                    label_weight=hparams.multiproblem_label_weight,
                )
            modalities[name] = make(embedding, softmax, scale, dropout, name=name)
        elif kind == ModalityType.CLASS_LABEL and name == "targets":
            shape = sizes[name], pooled_width or width
            modalities[name] = ClassLabelModality(*shape, initializer_of(hparams), name=name)
        elif task.is_regression and name == "targets":
            raise UserError("The targets are real numbers. Use --model=transformer_regressor.")
        elif kind == ModalityType.SPEECH_RECOGNITION and name == "inputs":
            modalities[name] = SpeechModality(hparams, name=name)
        elif task.is_video or ModalityType.IMAGE in task.modalities.values():
            data = "video" if task.is_video else "images"
            raise UserError(
                f"This model does not work on {data}. docs/{data}.md lists the models that do."
            )
        else:
            raise UserError(
                f"The feature {name!r} has the modality {kind!r}. t2t has SYMBOL, and CLASS_LABEL "
                "for targets. See docs/migration.md."
            )
    return modalities
