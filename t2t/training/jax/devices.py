"""The replicas of a JAX mesh, which run the step as one compiled function."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from t2t.backend.jax import assign_all, stateless, without_fused_attention
from t2t.tensors import Features, Spec, Tensor
from t2t.training.devices import Devices, Launch

AXIS = "replicas"
_SPLIT, _WHOLE = PartitionSpec(AXIS), PartitionSpec()


@dataclasses.dataclass
class JaxDevices(Devices):
    """Each device is a replica. With `shards_weights`, it stores only a slice of each matrix."""

    devices: Sequence[jax.Device] = dataclasses.field(
        default_factory=lambda: jax.local_devices()[:1]
    )
    shards_weights: bool = False

    def __post_init__(self) -> None:
        self.replicas, self.needs_xla, self.shares_variables = len(self.devices), True, True
        self._mesh = Mesh(np.array(self.devices), (AXIS,))

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Weights that no device could hold start in the host's memory."""
        if self.shards_weights:
            return jax.default_device(jax.local_devices(backend="cpu")[0])
        return contextlib.nullcontext()

    def launcher(
        self,
        step_fn: Callable[..., Tensor],
        variables: Sequence[Any],
        batch_spec: Mapping[str, Spec],
        eagerly: bool,
    ) -> Launch:
        shardings = [self._sharding(self._mesh, one.shape) for one in variables]
        whole, split = NamedSharding(self._mesh, _WHOLE), NamedSharding(self._mesh, _SPLIT)
        step = self._on_replicas(stateless(step_fn, variables))
        if not eagerly:  # Donated buffers are updated in place.
            step = jax.jit(step, out_shardings=(whole, shardings), donate_argnums=0)
        latest: list[Tensor] = [None] * len(variables)

        def launch(
            batches: Iterable[Sequence[Features]], first_step: int, rates: Sequence[float]
        ) -> Callable[[], Sequence[np.ndarray]]:
            reports = []
            for number, (own, rate) in enumerate(zip(batches, rates, strict=True), first_step):
                # The device is still at earlier steps, so this copy overlaps with their work.
                stacked = jax.tree.map(functools.partial(self._stack, split), *own)
                # Keras's `value` and `assign` would take milliseconds for all the variables.
                values = [
                    last if one._value is last else _placed(one._value, sharding)
                    for one, last, sharding in zip(variables, latest, shardings, strict=True)
                ]
                report, latest[:] = step(values, stacked, np.int32(number), np.float32(rate))
                for variable, value in zip(variables, latest, strict=True):
                    variable._value = value
                reports.append(report)
            return lambda: jax.device_get(reports)

        return launch

    def all_gather(self, numbers: Any) -> np.ndarray:
        if self.worker[1] == 1:
            return super().all_gather(numbers)
        # JAX would round float64, and may number a TPU's hosts otherwise than the cluster does.
        own = np.append(self.worker[0], np.asarray(numbers, "float64"))
        rows = np.asarray(multihost_utils.process_allgather(own.view("uint32"))).view("float64")
        return rows[rows[:, 0].argsort(), 1:].reshape(-1, *np.shape(numbers))

    def read(self, variable: Any) -> np.ndarray:
        value = variable.value
        if not (value.is_fully_addressable or value.is_fully_replicated):
            value = multihost_utils.process_allgather(value, tiled=True)
        return np.array(value)

    def loading_scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.scope()

    def place_for_evaluation(self, model: keras.Layer) -> None:
        if self.shards_weights:
            mesh = Mesh(np.array(self._mesh.local_devices), (AXIS,))
            values = [
                _placed(one.value, self._sharding(mesh, one.shape)) for one in model.variables
            ]
            assign_all(model.variables, values)

    def close(self) -> None:
        if self.worker[1] > 1:
            jax.distributed.shutdown()

    def sum_over(self, function: Callable[..., Any], items: list[Any], variables: Any) -> Any:
        if len(items) == 1:
            return function(*items[0])
        # A loop is compiled once, and holds the activations of one batch at a time.
        pure, values = stateless(function, variables), [one.value for one in variables]

        def add(carry: Any, item: Any) -> Any:
            result, values = pure(carry[1], *item)
            return (jax.tree.map(jnp.add, carry[0], result), values), None

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(pure, values, *items[0])[0])
        stacked = jax.tree.map(lambda *each: jnp.stack(each), *items)
        (total, values), _ = jax.lax.scan(add, (zeros, values), stacked)
        assign_all(variables, values)
        return total

    def all_reduce(self, values: Any) -> Any:
        return jax.lax.psum(values, AXIS) if self.replicas > 1 else values

    def of_first_replica(self, value: Any) -> Any:
        if self.replicas == 1:
            return value
        return jax.lax.psum(jnp.where(jax.lax.axis_index(AXIS) == 0, value, 0), AXIS)

    def _on_replicas(self, pure_step: Callable[..., Any]) -> Callable[..., Any]:
        """The result takes batches that are stacked as [replicas, batches per replica, ...]."""
        count = self.batches_per_replica

        def replica(values: Any, stack: Features, step: Tensor, learning_rate: Tensor) -> Any:
            batches = [{name: one[n] for name, one in stack.items()} for n in range(count)]
            offset = jax.lax.axis_index(AXIS) * count if self.replicas > 1 else 0
            return pure_step(values, batches, step, learning_rate, offset)

        def of_slice(values: Any, stacks: Features, *numbers: Tensor) -> Any:
            return replica(values, {name: one[0] for name, one in stacks.items()}, *numbers)

        def sharded(*arguments: Any) -> Any:
            # XLA gathers each weight where it is used, and scatters its gradient at once.
            axes = {"in_axes": (None, 0, None, None), "out_axes": None}
            with without_fused_attention():
                return jax.vmap(replica, axis_name=AXIS, **axes)(*arguments)  # type: ignore[arg-type]

        if self.replicas == 1:
            return of_slice
        if self.shards_weights:
            return sharded
        specs = _WHOLE, _SPLIT, _WHOLE, _WHOLE
        return jax.shard_map(
            of_slice, mesh=self._mesh, in_specs=specs, out_specs=_WHOLE, check_vma=False
        )

    def _stack(self, sharding: NamedSharding, *arrays: np.ndarray) -> Tensor:
        local = np.stack(arrays).reshape(self.local_replicas, -1, *np.shape(arrays[0]))
        return jax.make_array_from_process_local_data(sharding, local)

    def _sharding(self, mesh: Mesh, shape: Sequence[int]) -> NamedSharding:
        """A sharded matrix is split along its longest axis that the devices divide."""
        axes = [axis for axis, size in enumerate(shape) if size % mesh.size == 0]
        if not (self.shards_weights and axes and len(shape) > 1):
            return NamedSharding(mesh, _WHOLE)
        return NamedSharding(mesh, PartitionSpec(*[None] * max(axes, key=shape.__getitem__), AXIS))


def _placed(value: Tensor, sharding: NamedSharding) -> Tensor:
    """Each host has the whole value, and gives its own devices their parts."""
    whole = np.array(value)
    return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)
