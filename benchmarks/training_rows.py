"""Training: one step, the whole command, and the quality that it reaches."""

import json
from collections.abc import Iterator

from benchmarks.bench import Bench, Measure, bleu
from benchmarks.report import Result

_SMALL = {"width": 256, "filter_width": 1024, "heads": 4, "layers": 2}  # transformer_small
_ORIGINAL_MINUTES, _ORIGINAL_BLEU = 28, 36.0


def step(bench: Bench) -> Iterator[Result]:
    """One step of transformer_small on 128 x 16 tokens, with dropout and Adam.

    Each figure is the median of the steps after the first two, which compile.
    """
    work = "A training step of transformer_small"
    job = {"rows": 128, "length": 16, "size": 8192, "repeats": 10}
    if bench.quick:
        job = {"rows": 2, "length": 4, "size": 64, "repeats": 1}
    original = bench.call("original", "step", **job)
    yield Result(work, "The original", original, note=_weights(original))
    torch = bench.call("peers", "step", **job, **_SMALL)
    yield Result(work, "PyTorch", torch, note=_weights(torch))
    for side, backend, use_xla in [
        ("t2t", "tensorflow", True),
        ("t2t without XLA", "tensorflow", False),
        ("t2t on JAX", "jax", True),
    ]:
        measure = bench.call("t2t", "step", **job, backend=backend, use_xla=use_xla)
        note = f"{_weights(measure)}; {torch.seconds / measure.seconds:.2f}x PyTorch"
        yield Result(work, side, measure, "1.75x" if use_xla else "", note)

    side_length = 128 if bench.quick else 2048
    rate = 2 * side_length**3 / bench.call("peers", "sgemm", size=side_length).seconds
    floor = Measure(_step_flops(job["rows"], job["length"], job["size"]) / rate)
    yield Result(
        work, "Its matrix products alone", floor, note=f"SGEMM at {rate / 1e9:.0f} GFLOP/s"
    )


def trainer(bench: Bench) -> Iterator[Result]:
    """t2t-trainer on captions_tiny for 1,000 steps, as a whole command (about 15 minutes).

    t2t-eval then scores both sides' checkpoints on the whole dev set.
    """
    data = {
        "t2t_usr_dir": bench.reference / "usr_dir",
        "data_dir": bench.reference / "data/captions",
    }
    names = {"problem": "captions_ende", "model": "transformer", "hparams_set": "captions_tiny"}
    length = tiny_training() if bench.quick else {"train_steps": 1000}
    for side, label, goal in [("original", "The original", ""), ("t2t", "t2t", "1.5x")]:
        flags = {**data, "output_dir": bench.work / side}
        measure = bench.command(side, "t2t-trainer", **flags, **names, **length)
        bench.command("t2t", "t2t-eval", **flags)
        score = json.loads(bench.last_output())["neg_log_perplexity"]
        note = f"Dev neg_log_perplexity {score:.3f}"
        yield Result("t2t-trainer, 1,000 steps of captions_tiny", label, measure, goal, note)


def quality(bench: Bench) -> Iterator[Result]:
    """sacreBLEU on test_2016_flickr, after --train_minutes, all with the problem's defaults.

    The time is that of the whole trainer command. The original is not run again.
    """
    work, run = "Training on Multi30k", bench.work / "run"
    note = f"BLEU {_ORIGINAL_BLEU}; the reference's figures, not run here"
    yield Result(work, "The original, captions_tiny", Measure(60 * _ORIGINAL_MINUTES), note=note)
    data = {"problem": "translate_ende_multi30k", "data_dir": bench.work / "data"}
    bench.command("t2t", "t2t-datagen", **data, tmp_dir=bench.captions_folder())
    measure = bench.command(
        "t2t",
        "t2t-trainer",
        **data,
        **(tiny_training() if bench.quick else {}),
        output_dir=run,
        train_minutes=bench.train_minutes,
        random_seed=1,
    )
    step = json.loads(bench.last_output())["step"]

    def score(split: str) -> float:
        lines = bench.captions(f"{split}.en")[: 4 if bench.quick else None]
        return bleu(bench.decode(lines, output_dir=run), bench.captions(f"{split}.de"))

    note = f"BLEU {score('test_2016_flickr'):.2f} (val {score('val'):.2f})"
    side, goal = f"t2t, --train_minutes={bench.train_minutes:g}", "40 BLEU in 30 minutes"
    yield Result(work, side, measure, goal, f"Step {step:,}; {note}")


def tiny_training() -> dict[str, object]:
    sizes = "num_hidden_layers=1,hidden_size=8,filter_size=8,num_heads=1"
    return {"train_steps": 2, "eval_steps": 1, "hparams": sizes}


def _weights(measure: Measure) -> str:
    return f"{measure.details['weights']:,} weights"


def _step_flops(rows: int, length: int, size: int) -> int:
    """A matrix product costs two operations per term, and so does each of its two gradients."""
    width = _SMALL["width"]
    attention = 4 * width * width + 2 * length * width
    feed_forward = 2 * width * _SMALL["filter_width"]
    terms_per_token = _SMALL["layers"] * (3 * attention + 2 * feed_forward) + width * size
    return 6 * rows * length * terms_per_token
