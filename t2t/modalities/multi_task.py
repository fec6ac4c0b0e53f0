"""The targets of a `MultiProblem` whose loss is reweighted."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from t2t.modalities.symbol import SymbolModality
from t2t.tensors import Tensor


class ReweightedTasksModality(SymbolModality):
    """Each row is one example. The tasks in a batch count equally, whatever their lengths.

    A secondary task's loss is `label_weight` times the mean over its targets, plus the rest of the
    weight times the mean over its inputs and its task id.
    """

    def __init__(self, *args: Any, task_ids: Sequence[int], label_weight: float, name: str) -> None:
        super().__init__(*args, name=name)
        self.task_ids, self.label_weight = tuple(task_ids), label_weight

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        # The trainer divides by the number of targets, so the factors are scaled to have that sum.
        counted = ops.cast(self.counted(targets), "float32")
        factors, tasks = ops.zeros_like(counted), 0.0
        for index, task_id in enumerate(self.task_ids):
            is_id = ops.cast(targets == task_id, "float32")
            after = (ops.cumsum(is_id, axis=1) - is_id) * counted
            whole = ops.max(after, axis=1, keepdims=True) * counted
            parts = [(self.label_weight, after), (1 - self.label_weight, whole - after)]
            for weight, part in parts if index else [(1.0, whole)]:
                factors += weight * part / ops.maximum(ops.sum(part), 1.0)
            tasks += ops.max(whole)
        factors *= ops.sum(counted) / ops.maximum(tasks, 1.0)
        return super().training_loss(vectors, targets, smoothing) * factors
