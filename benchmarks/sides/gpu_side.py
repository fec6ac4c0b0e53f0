"""t2t's side on a GPU."""

import time
from typing import Any
from unittest import mock

import numpy as np
import timing
from t2t_side import random_experiment

from t2t import runtime
from t2t.text.text_encoder import EOS_ID
from t2t.text.token_encoder import TokenTextEncoder


def train(flags: dict[str, Any], batches: str, warm_up: int, needs_gpu: bool) -> dict[str, Any]:
    """Runs t2t-trainer, and notes when each step's loss reaches the host. Stores its batches."""
    about = _start(needs_gpu)
    from t2t.bin import trainer
    from t2t.pipeline.batches import BatchStream
    from t2t.training.loggers import TrainingLogger
    from t2t.training.train_step import TrainStep

    taken, reports, times = [], [], []
    take, add_step, start_steps = BatchStream.take, TrainingLogger.add_step, TrainStep.start_steps

    def noting_batches(stream: BatchStream, count: int) -> list[Any]:
        taken.extend(found := take(stream, count))
        return found

    def noting_start(step: TrainStep, *arguments: Any) -> Any:
        if not times:
            about["weights"] = step.model.count_params()
            times.append(time.perf_counter())
        return start_steps(step, *arguments)

    def noting_end(logger: TrainingLogger, step: int, report: Any, *others: float) -> None:
        times.append(time.perf_counter())
        reports.append(report)
        add_step(logger, step, report, *others)

    with (
        mock.patch.object(BatchStream, "take", noting_batches),
        mock.patch.object(TrainStep, "start_steps", noting_start),
        mock.patch.object(TrainingLogger, "add_step", noting_end),
    ):
        if status := trainer.COMMAND.main([f"--{name}={value}" for name, value in flags.items()]):
            raise SystemExit(status)

    names = [name for name in taken[0] if name != "is_example"]
    np.savez(batches, **{n: np.stack([one[n] for one in taken]).astype("uint16") for n in names})
    return {
        "seconds": times[-1] - times[warm_up],
        "targets": int(sum(one["targets"] for one in reports[warm_up:])),
        "warm_up_seconds": times[warm_up] - times[0],
        "loss": reports[-1]["loss"] / reports[-1]["targets"],
        "shape": taken[0]["targets"].shape,
        **about,
    }


def decode(
    text: str, vocabulary: str, hparams_set: str, hparams: str, repeats: int, needs_gpu: bool
) -> dict[str, Any]:
    """Goes from text to text, in the default batches. Each output is as long as its input."""
    about = _start(needs_gpu)
    from t2t.training.executor import Executor

    encoder = TokenTextEncoder(vocabulary)
    encoders = {"inputs": encoder, "targets": encoder}
    run = random_experiment("", hparams_set, encoder.vocab_size, encoders, hparams)
    model = run.build_model()
    table = model.modalities["targets"].embedding.table
    table.assign(table.value.at[EOS_ID].set(0))
    loaded, lines = Executor().decoder(run, model), timing.read_lines(text)
    options = {"beam_size": 4, "alpha": 0.6, "extra_length": 0, "split_sentences": False}

    def translate() -> int:
        outputs = loaded.decode(lines, identity_output=True, **options)
        return sum(len(output.split()) for output in outputs)

    return {**timing.first_and_steady(translate, repeats), "weights": model.count_params(), **about}


def device(needs_gpu: bool) -> dict[str, Any]:
    return {"seconds": 0.0, **_start(needs_gpu)}


def _start(needs_gpu: bool) -> dict[str, Any]:
    runtime.choose_backend("jax")
    runtime.import_backend()
    import jax

    if needs_gpu and jax.default_backend() != "gpu":
        raise SystemExit('JAX cannot use the GPU. In a clone of t2t, run pip install ".[cuda]"')
    return {"device": jax.devices()[0].device_kind, "jax": jax.__version__}


if __name__ == "__main__":
    timing.main(train, decode, device)
