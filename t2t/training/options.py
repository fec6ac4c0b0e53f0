"""How a job runs, apart from its hparams. Each field is the flag of the same name."""

import dataclasses

TRAINING_SCHEDULES = (
    "continuous_train_and_eval",
    "train_and_evaluate",
    "train_eval_and_decode",
    "train",
    "test",
)
SERVER_SCHEDULE = "run_std_server"
# Each of the other schedules reads one split, or with None, --decode_from_file.
EVAL_SCHEDULES = {
    "evaluate": "eval",
    "evaluate_on_train_data": "train",
    "continuous_eval": "eval",
    "continuous_eval_on_train_data": "train",
}
DECODE_SCHEDULES = {
    "decode": "eval",
    "continuous_decode": "eval",
    "continuous_decode_on_eval_data": "eval",
    "continuous_decode_on_train_data": "train",
    "continuous_decode_from_file": None,
}


@dataclasses.dataclass(frozen=True)
class DeviceOptions:
    worker_gpu: int = 1
    locally_shard_to_cpu: bool = False
    shard_weights: bool = False
    iterations_per_loop: int | None = None

    # A cluster's addresses are in TF_CONFIG, which these must agree with.
    worker_replicas: int = 1
    ps_replicas: int = 0
    ps_gpu: int = 0
    sync: bool = False
    listen_on_all_interfaces: bool = False

    use_tpu: bool = False
    use_tpu_estimator: bool = False
    cloud_tpu_name: str | None = None
    master: str = ""
    tpu_num_shards: int = 8

    @property
    def tpu_address(self) -> str:
        """For TensorFlow's resolver, which asks Google's services only if it is given a name."""
        address = self.master or self.cloud_tpu_name or "local"
        needs_scheme = self.master and "://" not in address and address != "local"
        return f"grpc://{address}" if needs_scheme else address


@dataclasses.dataclass(frozen=True)
class TrainingOptions:
    schedule: str = "continuous_train_and_eval"
    train_steps: int = 250_000
    train_minutes: float | None = None
    random_seed: int | None = None
    warm_start_from: str | None = None
    warm_start_optimizer: bool = False

    local_eval_frequency: int = 1000
    eval_throttle_seconds: float = 0
    eval_steps: int = 100
    eval_decode_examples: int = 1000
    eval_samples: int = 4
    eval_use_test_set: bool = False
    eval_timeout_mins: float = 240
    eval_early_stopping_steps: int | None = None
    eval_early_stopping_metric: str | None = None
    eval_early_stopping_metric_delta: float = 0.0
    eval_early_stopping_metric_minimize: bool | None = None

    save_checkpoints_secs: float = 0
    keep_checkpoint_max: int = 20
    keep_checkpoint_every_n_hours: float | None = None
    log_step_count_steps: int = 100

    devices: DeviceOptions = DeviceOptions()
    xla_compile: bool | None = None
    run_eagerly: bool = False
    pack_examples: bool = True
    profile: bool = False
    export_saved_model: bool = False

    @property
    def eval_split(self) -> str:
        return "test" if self.eval_use_test_set else "eval"
