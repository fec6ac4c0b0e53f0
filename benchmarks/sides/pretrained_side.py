"""t2t's side of the rows on pretrained models."""

import json
from pathlib import Path
from typing import Any

import timing

import t2t
from t2t import runtime
from t2t.tensors import Spec


def decode(model: str, lines: list[str], engine: str, **options: Any) -> dict[str, Any]:
    """Each line is decoded whole, as `transformers` does."""
    loaded = t2t.load(model, engine=engine)
    options["split_sentences"] = False
    loaded.decode(lines[:1], **options)
    seconds, outputs = timing.timed(lambda: loaded.decode(lines, **options))
    return {"seconds": seconds, "outputs": outputs}


def translate(model: str, job: str) -> dict[str, Any]:
    """`job` is a JSON file of `lines`, and of the `options` for them."""
    given = json.loads(Path(job).read_text("utf-8"))
    loaded = t2t.load(model, source_prefix="translate English to German: ")
    loaded.decode(given["lines"][:1])
    seconds, outputs = timing.timed(lambda: loaded.decode(given["lines"], **given["options"]))
    return {"seconds": seconds, "outputs": outputs}


def step(
    model: str, rows: int, length: int, repeats: int, backend: str, hparams: str
) -> dict[str, Any]:
    runtime.choose_backend(backend)
    from t2t import loading
    from t2t.checkpoints.run_folder import Names

    run, _ = loading.find_member(f"hf://{model}", Names(hparams=hparams))
    runtime.import_backend(run.suits_onednn)
    from t2t.checkpoints import restore
    from t2t.training.optimizers import build_optimizer
    from t2t.training.train_step import TrainStep

    restore.warm_start(run, network := run.build_model(), f"hf://{model}")
    batch = timing.random_batch(rows, length, run.task.vocab_sizes["targets"])
    spec = {name: Spec(ids.shape, ids.dtype.name) for name, ids in batch.items()}
    train_step = TrainStep(network, build_optimizer(run.hparams), spec)
    return {"seconds": timing.median_seconds(lambda: train_step([batch], 0, 1e-4), repeats)}


if __name__ == "__main__":
    timing.main(decode, translate, step)
