"""What `registry.model(name)(hparams, mode)` returns."""

import copy
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from t2t import loading
from t2t.checkpoints import experiment, restore
from t2t.checkpoints.run_folder import Names
from t2t.compat import old_classes
from t2t.compat.scripts import eager, predictions, settings
from t2t.compat.scripts.estimator import folder_of
from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import task_kind
from t2t.io import files
from t2t.layers import attention
from t2t.modalities import custom, variables
from t2t.models.image_classifier import ImageClassifier
from t2t.models.model import Model
from t2t.tensors import Features, Tensor

_ATTENTION_SCOPES = {
    "encoder": "encoder/layer_{}/self_attention",
    "decoder": "decoder/layer_{}/self_attention",
    "cross": "decoder/layer_{}/encdec_attention",
}


class EagerModel:
    """It makes t2t's model at the first call, with the checkpoint's weights or else fresh ones."""

    def __init__(
        self,
        model_class: Any,
        hparams: HParams,
        mode: str = "train",
        problem_hparams: HParams | None = None,
        data_parallelism: Any = None,
        decode_hparams: HParams | None = None,
    ) -> None:
        self._class, self.hparams, self._mode = model_class, copy.copy(hparams), mode
        if not old_classes.has_only_old_body(model_class):
            old_classes.port_model(model_class)
        self._options = settings.chosen_options(decode_hparams)
        self._model: Any = None
        self._path: str | None = None
        self.attention_weights: dict[str, Tensor] = {}

    def set_mode(self, mode: str) -> None:
        self._mode = mode

    def __call__(self, features: Mapping[str, Any]) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns logits, [batch, length, 1, 1, classes], and the mean losses."""
        model, batch = self._built(), {}
        for name, value in features.items():
            if (array := np.asarray(value)).ndim and array.dtype.kind in "iuf":
                array = array.reshape(len(array), *model.task.shapes.get(name, [-1]))
                batch[name] = array.astype("float32" if array.dtype.kind == "f" else "int32")
        with attention.recorded_weights() as record:
            output = model(batch, training=self._mode == "train")
        for role, layers in record.items():
            for number, weights in enumerate(layers):
                scope = f"{model.name}/body/{_ATTENTION_SCOPES[role].format(number)}"
                self.attention_weights[f"{scope}/multihead_attention/dot_product_attention"] = (
                    weights
                )
        losses = {name: one / ops.sum(output.weights) for name, one in output.losses.items()}
        losses["training"] = losses.pop("targets")
        return output.logits[:, :, None, None], losses

    def infer(
        self,
        features: Mapping[str, Any],
        decode_length: int = 50,
        beam_size: int = 1,
        top_beams: int = 1,
        alpha: float = 0.0,
        use_tpu: bool = False,
    ) -> dict[str, Tensor]:
        if self._model is None and not eager.checkpoint_to_restore.get():
            raise UserError(
                "The model has no weights. Call it under restore_variables_on_create(path), with "
                "the path of a checkpoint and not None."
            )
        self._built()
        search = {"extra_length": decode_length, "beam_size": beam_size, "alpha": alpha}
        found = predictions.predict(
            self._loaded, features, self._options | search, min(top_beams, beam_size)
        )
        return {name: ops.convert_to_tensor(value) for name, value in found.items()}

    def _built(self) -> Any:
        path = eager.checkpoint_to_restore.get()
        if self._model is not None and path in (None, self._path):
            return self._model
        model_class = self._class
        if not path and old_classes.has_only_old_body(model_class):
            model_class = _with_old_body(model_class, self.hparams)
        folder = folder_of(files.user_path(path)) if path else os.devnull
        with settings.named(model_class, self.hparams, path and folder) as names:
            if path:
                run, chosen = loading.find_member(folder, Names(**names), files.user_path(path))
                self._model = restore.restored_model(run, chosen)
            else:
                run = experiment.open_run(folder, Names(**names))
                self._model = run.build_model()
        self._path, self._loaded = path, task_kind.of(run).load(run, [self._model], 0)
        return self._model


def _with_old_body(model_class: Any, hparams: HParams) -> type:
    """Runs a `body(features)` that takes its weights from `tf.get_variable` or `tf.layers`."""

    def body(self: Any, features: Features, training: bool) -> Tensor:
        if "variable_store" not in vars(self):  # Keras would refuse a new layer at this point.
            vars(self)["variable_store"] = variables.VariableStore()
        vars(self)["hparams"] = vars(self)["_hparams"] = custom.in_mode(
            hparams, "train" if training else "eval"
        )
        old = {name: x[:, :, None] if len(x.shape) == 3 else x for name, x in features.items()}
        with variables.entered(variables.Scope(self.variable_store, "body")):
            vectors = model_class.body(self, old)
        return ops.reshape(vectors, (ops.shape(vectors)[0], -1, vectors.shape[-1]))

    problem_hparams = hparams.get("problem_hparams")
    reads_images = problem_hparams and problem_hparams.modality.get("inputs") == ModalityType.IMAGE
    bases = (model_class, ImageClassifier if reads_images else Model)
    return type(model_class.__name__, bases, {"body": body, "__module__": model_class.__module__})
