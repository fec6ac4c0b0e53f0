"""The errors and the correlation of a regressor, over the whole split."""

import numpy as np

from t2t.inference.task_kind import Evaluation, OutputEvaluator
from t2t.metrics.names import Metrics
from t2t.pipeline import blocks
from t2t.tasks.scoring.stored_batches import StoredBatches
from t2t.tensors import Features


class RegressionEvaluator(OutputEvaluator):
    """With several targets, Pearson's r and R² are the means of those of each target."""

    names = (Metrics.RMSE, Metrics.PEARSON, Metrics.R2)
    headline = Metrics.RMSE

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(evaluation)
        model = evaluation.model

        def predict(batch: Features) -> Features:
            wanted = model.modalities["targets"].by_position(batch["targets"])
            return {"found": model(batch).logits, "wanted": wanted}

        self._batches = StoredBatches(model, evaluation.split, predict)

    def measure(self, max_examples: int | None) -> dict[str, float]:
        parts = list(self._batches.results(max_examples))
        whole = blocks.concatenate(parts)
        # Tensor2Tensor took the root in each batch.
        groups = parts if self.evaluation.model.repeats_original_scores else [whole]
        roots = [np.mean(np.square(one["found"] - one["wanted"])) ** 0.5 for one in groups]
        found, wanted = (whole[name].astype(float) for name in ("found", "wanted"))
        covariance = np.mean((found - found.mean(0)) * (wanted - wanted.mean(0)), 0)
        with np.errstate(divide="ignore", invalid="ignore"):  # Neither is defined for a constant.
            return {
                Metrics.RMSE: float(np.average(roots, weights=list(map(blocks.size, groups)))),
                Metrics.PEARSON: np.mean(covariance / (found.std(0) * wanted.std(0))),
                Metrics.R2: np.mean(1 - np.square(found - wanted).mean(0) / wanted.var(0)),
            }
