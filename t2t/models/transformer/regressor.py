"""The Transformer's encoder, for targets that are real numbers."""

import dataclasses

from keras import ops

from t2t import registry
from t2t.errors import UserError
from t2t.metrics.names import Metrics
from t2t.modalities.build import build_modalities
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.modalities.real import RealModality
from t2t.models.model import Output
from t2t.models.transformer.encoder import TransformerEncoder
from t2t.tensors import Features


@registry.register_model
class TransformerRegressor(TransformerEncoder):
    """A linear function of the mean of the encoder's vectors."""

    own_metrics = (Metrics.ABS_ERR,)

    def make_modalities(self) -> dict[str, Modality]:
        task, hparams = self.task, self.hparams
        if not task.is_regression:
            raise UserError(
                "transformer_regressor needs real numbers as targets: the problem scored_text, or "
                "a Text2RealProblem. For labels, use transformer_encoder."
            )
        sources = {name: kind for name, kind in task.modalities.items() if name != "targets"}
        targets = RealModality(
            task.real_targets, hparams.hidden_size, initializer_of(hparams), name="targets"
        )
        embeddings = build_modalities(dataclasses.replace(task, modalities=sources), hparams)
        return embeddings | {"targets": targets}

    def is_head(self, weight_name: str) -> bool:
        return weight_name.startswith("targets/")

    def call(self, features: Features, training: bool = False) -> Output:
        output = super().call(features, training)
        errors = output.logits - self.modalities["targets"].by_position(features["targets"])
        absolute = ops.sum(ops.abs(errors) * output.weights), ops.sum(output.weights)
        return output._replace(measures={Metrics.ABS_ERR: absolute})
