"""Where a TPUEstimator runs, and how one is made for it."""

import contextlib
import dataclasses
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from t2t.errors import T2TError, UserError
from t2t.training.options import DeviceOptions


@dataclasses.dataclass(frozen=True)
class Target:
    """The default is this machine's CPU or first GPU."""

    use_tpu: bool = False
    replicas: int = 1
    hosts: int = 1
    resolver: Any = None  # None for a TPU that is part of this machine.

    @property
    def description(self) -> str:
        if self.use_tpu:
            return f"{self.replicas} TPU cores (TPUEstimator)"
        return f"{'GPU:0' if tf.config.list_logical_devices('GPU') else 'CPU'} (TPUEstimator)"

    @contextlib.contextmanager
    def estimator(self, model_fn: Callable[..., Any], rows: int = 1) -> Iterator[Any]:
        """Yields a TPUEstimator that gives each replica `rows` rows, and that keeps no files.

        Weights enter and leave through the session, so t2t's checkpoints are the only ones.
        """
        tpu = tf.compat.v1.estimator.tpu
        tpu_config = tpu.TPUConfig(
            num_shards=self.replicas if self.use_tpu else None,
            per_host_input_for_training=tpu.InputPipelineConfig.PER_HOST_V2,
        )
        with (
            tempfile.TemporaryDirectory(prefix="t2t-estimator-") as scratch,
            self.explaining_errors(),
        ):
            config = tpu.RunConfig(
                tpu_config=tpu_config,
                cluster=self.resolver,
                model_dir=scratch,
                save_checkpoints_secs=None,
                save_checkpoints_steps=None,
                save_summary_steps=0,
                log_step_count_steps=None,
            )
            yield tpu.TPUEstimator(
                model_fn,
                config=config,
                use_tpu=self.use_tpu,
                train_batch_size=rows * self.replicas,
                eval_batch_size=rows * self.replicas,
                predict_batch_size=rows * self.replicas,
            )

    @contextlib.contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """TPUEstimator contacts the TPU only when it runs, and reports a wrong one so."""
        try:
            yield
        except (RuntimeError, ValueError) as error:
            text = str(error)
            if text.startswith("TPUConfig.num_shards is not set correctly"):
                cause = f"It does not have the {self.replicas} cores of --tpu_num_shards. {text}"
            elif text.startswith(("Cannot find any TPU cores", "Failed to connect")):
                cause = f"{text}\nOff a TPU VM, give --cloud_tpu_name or --master."
            else:
                raise
            raise UserError(f"--use_tpu: cannot use the TPU. {cause}") from error
        except tf.errors.OpError as error:
            if not self.use_tpu:
                raise
            raise T2TError(f"The TPU failed: {error.message}") from error


def choose_target(options: DeviceOptions) -> Target:
    tf.get_logger().setLevel(logging.ERROR)  # Estimator logs each call, and its deprecation.
    if not options.use_tpu:
        return Target()
    # Before maintenance, TPUEstimator would have the TPU's host write to this machine's folder.
    os.environ.setdefault("TF_TPU_GRACEFUL_SHUTDOWN_MODE", "")
    address = options.tpu_address
    if address == "local":
        return Target(True, options.tpu_num_shards)
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(address)
        hosts = resolver.cluster_spec().num_tasks(resolver.task_type)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise UserError(f"--use_tpu: cannot find the TPU {address!r}. {error}") from error
    return Target(True, options.tpu_num_shards, hosts, resolver)
