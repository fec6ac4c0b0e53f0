"""Training and decoding on one GPU, with JAX in bfloat16, beside PyTorch and transformers."""

import math
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.bench import Bench, Measure, SideError, bleu, read_lines
from benchmarks.report import Result
from benchmarks.training_rows import tiny_training
from t2t import settings
from t2t.data_generators.datasets.multi30k import CHECKSUMS
from t2t.text.text_encoder import NUM_RESERVED_TOKENS, RESERVED_TOKENS

# NVIDIA's figures for bfloat16 without sparsity, by the card's name.
_PEAK_TFLOPS = {
    "H100 80GB HBM3": 989,
    "H100 NVL": 835,
    "H100 PCIe": 756,
    "H200": 989,
    "H200 NVL": 835,
    "A100-SXM4-40GB": 312,
    "A100-SXM4-80GB": 312,
}
_SMALL_HPARAMS = "hidden_size=16,filter_size=32,num_heads=2,num_hidden_layers=1"
_LEARNING_RATE = 1e-4
# WMT's sentences have about 29 subwords. Its recipes drop the longest, so one row length holds all.
_MEDIAN_LENGTH, _LENGTH_SPREAD, _RATIO_SPREAD, _LONGEST = 25, 0.55, 0.1, 120
_DECODED_LENGTHS = (12, 18, 24, 30, 38, 52)


def base(bench: Bench) -> Iterator[Result]:
    """Training transformer_base on a GPU, against torch.compile."""
    return _training(bench, "transformer_base", "1.3x")


def big(bench: Bench) -> Iterator[Result]:
    """The same for transformer_big."""
    return _training(bench, "transformer_big", "1.3x; 40% of the peak")


def beam(bench: Bench) -> Iterator[Result]:
    """Beam 4 on 3,000 sentences at transformer_base size on a GPU, against transformers.

    The weights are random, and the EOS has the logit 0, so no beam ends before its limit. That is
    the input's length on both sides. t2t gets all lines as text, and batches them as it likes.
    transformers gets ids, in six batches of 500 without padding. The time is the median of the
    calls after the first, which also compiles.
    """
    size, hparams = _vocabulary_size(bench), _hparams(bench)
    lengths = np.repeat([3, 5], 2) if bench.quick else np.repeat(_DECODED_LENGTHS, 500)
    text = bench.write_lines("text", _sentences(lengths, size, seed=0))
    job = {"text": text, "repeats": 1 if bench.quick else 3, "needs_gpu": not bench.quick}
    model = {"hparams_set": "transformer_base", "hparams": hparams}
    ours = bench.call("gpu", "decode", **job, **model, vocabulary=_vocabulary(bench))

    def result(side: str, measure: Measure, goal: str = "") -> Result:
        details = measure.details
        if details["tokens"] != lengths.sum():
            raise SideError(f"{side} wrote {details['tokens']:,} tokens, not {lengths.sum():,}.")
        note = (
            f"{len(lengths) / measure.seconds:,.0f} sentences/s; the first call took "
            f"{details['first_seconds']:.1f} s; {details['tokens']:,} tokens out; "
            f"{details['weights']:,} weights; {details['device']}"
        )
        return Result(f"Beam 4 on {len(lengths):,} sentences", side, measure, goal, note)

    def theirs() -> Result:
        sizes = _sizes("transformer_base", hparams)
        return result("transformers", bench.call("peers_gpu", "decode", **job, **sizes, size=size))

    yield from _after_peer(bench, theirs, result("t2t", ours, "3x"))


def multi30k(bench: Bench) -> Iterator[Result]:
    """t2t-trainer on a GPU, from the raw files in --multi30k, and then test BLEU with beam 4.

    The time is that of the whole command, with datagen, compiling and one evaluation at the end.
    The hparams are the problem's defaults.
    """
    raw = _multi30k_copy(bench)
    device = bench.call("gpu", "device", needs_gpu=not bench.quick).details["device"]
    run = {"output_dir": bench.work / "run", "backend": "jax"}
    measure = bench.train(
        **run,
        **(tiny_training() if bench.quick else {}),
        generate_data=True,
        problem="translate_ende_multi30k",
        tmp_dir=raw,
        data_dir=bench.work / "data",
        train_minutes=bench.train_minutes,
    )
    sources, references = (
        read_lines(next(raw.glob(f"test_2016_flickr.{side}*"))) for side in ("en", "de")
    )
    outputs = bench.decode(sources[: 4 if bench.quick else None], **run)
    note = f"BLEU {bleu(outputs, references):.2f} at step {measure.details['step']:,}; {device}"
    side = f"t2t, --train_minutes={bench.train_minutes:g}"
    yield Result("t2t-trainer on Multi30k", side, measure, "40 BLEU within 180 s", note)


ROWS = {"gpu_base": base, "gpu_big": big, "gpu_beam": beam, "gpu_multi30k": multi30k}


def _training(bench: Bench, hparams_set: str, goal: str) -> Iterator[Result]:
    """The time for a million targets that are not padding, over 200 steps after 50 of warm-up.

    t2t runs its trainer on shards of made-up text, so it reads, shuffles and packs as it goes.
    PyTorch then gets those very batches, ready in pinned memory, and masks for their segments.
    Both keep weights and Adam's state in float32, and have the hparams set's dropout and smoothing.
    """
    pairs, warm_up, steps, tokens = (300, 2, 4, 256) if bench.quick else (200_000, 50, 250, 0)
    size, (sources, targets) = _vocabulary_size(bench), _pair_lengths(pairs)
    data = {"problem": "parallel_text", "data_dir": bench.work / "data"}
    texts = {
        "source": bench.write_lines("source", _sentences(sources, size, seed=0)),
        "target": bench.write_lines("target", _sentences(targets, size, seed=1)),
    }
    bench.command("t2t", "t2t-datagen", **data, **texts, vocab_file=_vocabulary(bench))
    hparams = _hparams(
        bench,
        batch_size=tokens or bench.batch_tokens,
        max_length=128,
        learning_rate_schedule="constant",
        learning_rate_constant=_LEARNING_RATE,
    )
    flags = {
        **data,
        "output_dir": bench.work / "run",
        "hparams_set": hparams_set,
        "hparams": hparams,
        "schedule": "train",
        "train_steps": steps,
        "random_seed": 1,
    }
    job = {"batches": bench.work / "batches.npz", "warm_up": warm_up, "needs_gpu": not bench.quick}
    ours = bench.call("gpu", "train", **job, flags=flags)
    sizes = _sizes(hparams_set, hparams)
    flops = flops_per_target(sources, targets, size, **sizes)
    work = "A million targets of {}, {} x {} per step".format(hparams_set, *ours.details["shape"])

    def result(side: str, measure: Measure, goal: str = "") -> Result:
        details = measure.details
        for key in ("targets", "weights"):
            if details[key] != ours.details[key]:
                raise SideError(f"{side} had {details[key]:,} {key}, t2t {ours.details[key]:,}.")
        if not math.isfinite(details["loss"]):
            raise SideError(f"The loss of {side} is {details['loss']}.")
        rate = details["targets"] / measure.seconds
        note = (
            f"{rate:,.0f} targets/s; {_use_of_peak(rate * flops, details['device'])}; warm-up "
            f"{details['warm_up_seconds']:.0f} s; last loss {details['loss']:.2f}"
        )
        return Result(work, side, Measure(1e6 / rate, measure.peak_mb, details), goal, note)

    def theirs() -> Result:
        dropout = settings.build_hparams(hparams_set).layer_prepostprocess_dropout
        model = {**sizes, "size": size, "dropout": dropout, "rate": _LEARNING_RATE}
        return result("PyTorch", bench.call("peers_gpu", "train", **job, **model))

    yield from _after_peer(bench, theirs, result("t2t", ours, goal))


def flops_per_target(
    sources: np.ndarray,
    targets: np.ndarray,
    size: int,
    width: int,
    filter_width: int,
    layers: int,
    heads: int,
) -> float:
    """Takes the pairs' lengths. A term of a matrix product costs 2, and as much in each gradient.

    Only what a sentence needs is counted: no padding, and no attention that a mask hides.
    """
    feed_forward = 2 * width * filter_width
    per_source = layers * (6 * width**2 + feed_forward)  # With cross-attention's keys and values.
    per_target = layers * (6 * width**2 + feed_forward) + width * size
    attended = sources**2 + targets * (targets + 1) // 2 + sources * targets
    terms = per_source * sources + per_target * targets + layers * 2 * width * attended
    return 6 * float(terms.sum() / targets.sum())


def _use_of_peak(flops_per_second: float, device: str) -> str:
    tflops = flops_per_second / 1e12
    peak = _PEAK_TFLOPS.get(device.removeprefix("NVIDIA "))
    return (
        f"{tflops:.0f} TFLOP/s"
        + (f", {tflops / peak:.1%} of {peak}" if peak else "")
        + f" on {device}"
    )


def _after_peer(bench: Bench, theirs: Callable[[], Result], ours: Result) -> Iterator[Result]:
    """The peer comes first, as the baseline. If it fails, t2t's result is still recorded."""
    try:
        if bench.with_peers:
            yield theirs()
    except SideError:
        yield ours
        raise
    yield ours


def _hparams(bench: Bench, **values: object) -> str:
    given = [f"{key}={value}" for key, value in values.items()]
    return ",".join(["activation_dtype=bfloat16", *given, *[_SMALL_HPARAMS] * bench.quick])


def _sizes(hparams_set: str, overrides: str) -> dict[str, Any]:
    hparams = settings.build_hparams(hparams_set, overrides)
    return {
        "width": hparams.hidden_size,
        "filter_width": hparams.filter_size,
        "heads": hparams.num_heads,
        "layers": hparams.num_hidden_layers,
    }


def _vocabulary_size(bench: Bench) -> int:
    return 128 if bench.quick else 2**15


def _vocabulary(bench: Bench) -> Path:
    """Each word is its own id, written out."""
    words = map(str, range(NUM_RESERVED_TOKENS, _vocabulary_size(bench)))
    return bench.write_lines("vocabulary.txt", [*RESERVED_TOKENS, *words])


def _pair_lengths(count: int) -> np.ndarray:
    """Returns log-normal lengths with their EOS, [2, count]. The two of a pair are similar."""
    random = np.random.default_rng(0)
    shared = random.lognormal(math.log(_MEDIAN_LENGTH), _LENGTH_SPREAD, count)
    lengths = shared * random.lognormal(0, _RATIO_SPREAD, (2, count))
    return lengths.round().clip(2, _LONGEST).astype(int)


def _sentences(lengths: np.ndarray, size: int, seed: int) -> list[str]:
    """Words follow Zipf's law, since frequent ids collide in the gradient of the embeddings."""
    ends = np.cumsum(lengths - 1)  # The EOS is not written.
    logs = np.random.default_rng(seed).uniform(*np.log([NUM_RESERVED_TOKENS, size]), ends[-1])
    words = np.exp(logs).astype(int).clip(NUM_RESERVED_TOKENS, size - 1)
    return [" ".join(map(str, one.tolist())) for one in np.split(words, ends[:-1])]


def _multi30k_copy(bench: Bench) -> Path:
    """A --tmp_dir with every file, so that nothing is downloaded. The small form makes them up."""
    raw = bench.work / "raw"
    raw.mkdir()
    for seed, name in enumerate(CHECKSUMS):
        plain = name.removesuffix(".gz")
        if bench.quick:
            bench.write_lines(f"raw/{plain}", _sentences(np.full(40, 6), 50, seed))
            continue
        folder = bench.multi30k or bench.shared / "data/multi30k"
        if not (found := [folder / one for one in (name, plain) if (folder / one).exists()]):
            raise SideError(
                f"{folder} has neither {name} nor {plain}. --multi30k names the folder."
            )
        shutil.copyfile(found[0], raw / found[0].name)
    return raw
