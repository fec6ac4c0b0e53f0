"""The replicas of a training, what passes between them, and how they run a step."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from t2t.tensors import Features, Spec, Tensor

logger = logging.getLogger(__name__)

# (one list of batches per step, the first step, one learning rate per step). It starts the steps,
# and returns a function that waits for them and gives each one's report.
Launch = Callable[
    [Iterable[Sequence[Features]], int, Sequence[float]], Callable[[], Sequence[np.ndarray]]
]


@dataclasses.dataclass(kw_only=True)
class Devices:
    """Each back end has a subclass. The defaults describe one device."""

    description: str = "one device"
    replicas: int = 1
    batches_per_replica: int = 1  # More than 1 if fewer GPUs are present than were asked for.
    worker: tuple[int, int] = (0, 1)  # This process's index, and how many run the training loop.
    steps_per_call: int = 1  # The default of --iterations_per_loop.
    needs_one_shape: bool = False  # Whether all batches must have the same shape.
    needs_xla: bool = False
    is_tpu: bool = False  # TensorFlow may drive one that this machine does not have.
    # Whether the replicas share one set of variables. Otherwise each updates its own copy.
    shares_variables: bool = False
    asynchronous_workers: int = 0

    @property
    def is_chief(self) -> bool:
        return self.worker[0] == 0

    @property
    def local_replicas(self) -> int:
        return self.replicas // self.worker[1]

    @property
    def batches_per_step(self) -> int:
        return self.replicas * self.batches_per_replica

    @property
    def local_batches(self) -> int:
        """How many of a step's batches this process supplies."""
        return self.local_replicas * self.batches_per_replica

    # On the host.

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Variables that are trained must be made in it."""
        return contextlib.nullcontext()

    def launcher(
        self,
        step_fn: Callable[..., Tensor],
        variables: Sequence[Any],
        batch_spec: Mapping[str, Spec],
        eagerly: bool,
    ) -> Launch:
        """Compiles `TrainStep.step_fn`, which uses `variables`."""
        raise NotImplementedError

    def with_xla(self, function: Callable[..., Any], xla: bool) -> Callable[..., Any]:
        """Makes a part of the step a function of its own, which is traced only once."""
        return function

    def all_gather(self, numbers: Any) -> np.ndarray:
        """Returns each worker's numbers, stacked, once all workers have called this."""
        return np.asarray(numbers, "float64")[None]

    def read(self, variable: Any) -> np.ndarray:
        """Returns a copy of a variable's value. All workers must call this."""
        return np.asarray(variable.numpy())

    def replica_values(self, variable: Any) -> np.ndarray:
        """Returns each replica's value of a variable, stacked. All workers must call this."""
        raise NotImplementedError

    def assign_replica_values(self, variable: Any, values: np.ndarray) -> None:
        raise NotImplementedError

    def loading_scope(self) -> contextlib.AbstractContextManager[Any]:
        """Checkpoints are loaded in it, and the copy of the model that the chief evaluates."""
        return contextlib.nullcontext()

    def place_for_evaluation(self, model: keras.Layer) -> None:
        """Moves that copy's weights to where they are used."""

    def close(self) -> None:
        """Is called when all workers have finished."""

    # In the step.

    def distribute(self, items: list[Any]) -> Any:
        """Gives each of this process's replicas an equal slice of the items."""
        return items

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function on each replica."""
        return function(*arguments)

    def first(self, value: Any) -> Any:
        """Returns the part of a result of `run` that belongs to this process's first replica."""
        return value

    def total(self, value: Any) -> Tensor:
        """Returns the sum of a result of `run` over the replicas that have their own variables."""
        return value

    def sum_over(self, function: Callable[..., Any], items: list[Any], variables: Any) -> Any:
        """On a replica, sums `function(*item)` over the items. It may change `variables`."""
        total = function(*items[0])
        for item in items[1:]:
            total = keras.tree.map_structure(lambda a, b: a + b, total, function(*item))
        return total

    def all_reduce(self, values: Any) -> Any:
        """On a replica, returns the sums over all replicas of a nest of float32 tensors."""
        return values

    def of_first_replica(self, value: Tensor) -> Tensor:
        """On a replica that shares its variables, returns the first replica's value."""
        return value


def usable_devices(present: int, wanted: int) -> int:
    """Returns the largest number of devices that can share `wanted` batches equally."""
    return max((n for n in range(1, min(present, wanted) + 1) if wanted % n == 0), default=0)


def report_missing(flag: str, wanted: int, found: int) -> None:
    if found < wanted:
        logger.warning(
            "%s=%d, but there are not so many. To keep the effective batch, a device computes "
            "%d batches for each step.",
            flag, wanted, wanted // found,
        )  # fmt: skip
