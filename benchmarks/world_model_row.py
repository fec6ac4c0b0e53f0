"""The recipe of docs/video.md: a model of FrozenLake, stepped beside the real lake."""

import dataclasses
import json
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Result


def world_model(bench: Bench) -> Iterator[Result]:
    """t2t-world-model on FrozenLake, and how often the learned environment is right."""
    run = bench.work / "run"
    measure = bench.command(
        "t2t",
        "t2t-world-model",
        env="FrozenLake-v1",
        env_kwargs='{"is_slippery": false}',
        image_size=32,
        env_frames=330 if bench.quick else 2000,
        epochs=2,
        steps_per_epoch=1 if bench.quick else 600,
        hparams="learning_rate_constant=0.02,video_num_target_frames=1,batch_size=8",
        data_dir=bench.work / "data",
        output_dir=run,
        random_seed=1,
    )
    scores = json.loads(bench.last_output().splitlines()[-1])
    note = f"Dev PSNR {scores['psnr']:.1f}; the last frame has {scores['psnr_last_frame']:.1f}"
    measure = dataclasses.replace(measure, details=scores)
    yield Result("A world model of FrozenLake", "t2t", measure, "", note)

    stepping = bench.call("world_model", "replay", run=run)
    counts = stepping.details
    note = (
        f"Of {counts['steps']} steps in {counts['episodes']} dev episodes, {counts['right']} are "
        f"right; with shuffled actions {counts['right_if_shuffled']}"
    )
    yield Result("A step of the learned environment", "t2t", stepping, "", note)
