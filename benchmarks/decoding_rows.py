"""Decoding: the whole command, one sentence, and a large model."""

import compileall
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import t2t
from benchmarks.bench import Bench, bleu, read_lines
from benchmarks.report import Result
from benchmarks.text_rows import NEWS_VOCABULARY

_CHECKPOINT = "model.ckpt-3000"


def decoder(bench: Bench) -> Iterator[Result]:
    """t2t-decoder of 3,000 captions, beam 4, as a whole command, from the original's checkpoint.

    The first 1,000 are test_2016_flickr, on which BLEU is taken. With no engine named, t2t takes
    CTranslate2. That and JAX run twice, since the second command finds the first one's work in the
    cache.
    """
    stems = ("test_2016_flickr", "val", "train")
    lines = [line for stem in stems for line in bench.captions(f"{stem}.en")]
    lines, references = lines[: 8 if bench.quick else 3000], bench.captions("test_2016_flickr.de")
    job = {
        "decode_from_file": bench.write_lines("captions.en", lines),
        "decode_to_file": bench.work / "captions.de",
        "decode_hparams": "beam_size=4,alpha=0.6",
    }
    run = trained(bench)
    compileall.compile_dir(t2t.__path__[0], quiet=2)  # As pip does, and did for the original.
    originals: list[str] = []

    def decode(label: str, side: str, goal: str, flags: dict[str, Any]) -> Result:
        measure = bench.command(side, "t2t-decoder", **job, **flags)
        decoded = read_lines(bench.work / "captions.de")
        (bench.work / "captions.de").unlink()
        notes = [f"BLEU {bleu(decoded, references):.2f}"]
        if originals:
            notes.append(f"{sum(map(str.__eq__, decoded, originals)):,} lines as the original")
        else:
            originals.extend(decoded)
        return Result("t2t-decoder of 3,000 captions", label, measure, goal, "; ".join(notes))

    names = {"problem": "captions_ende", "model": "transformer", "hparams_set": "captions_tiny"}
    checkpoint = {"checkpoint_path": run["output_dir"] / _CHECKPOINT}
    yield decode("The original", "original", "", run | names | checkpoint)
    yield decode("t2t, converting", "t2t", "", run)
    yield decode("t2t", "t2t", "8x", run)
    yield decode("t2t, --engine=tensorflow", "t2t", "", run | {"engine": "tensorflow"})
    yield decode("t2t on JAX, compiling", "t2t", "", run | {"backend": "jax"})
    yield decode("t2t on JAX", "t2t", "", run | {"backend": "jax"})
    yield decode(
        "t2t, int8 export", "t2t", "", {"output_dir": _export(bench, run, quantize="int8")}
    )


def sentence(bench: Bench) -> Iterator[Result]:
    """One caption at a time through a loaded captions_tiny, beam 4: the median of 50.

    The original has no such call, so its side keeps a graph and a session open.
    """
    run = trained(bench)
    lines = bench.captions("test_2016_flickr.en")[: 2 if bench.quick else 50]
    job = {
        "batches": [[line] for line in lines],
        "vocabulary": next(run["data_dir"].glob("vocab.*.subwords")),
        "max_input_size": 1024,
        "extra_length": 100,
    }
    original = {"hparams_set": "transformer_tiny", "checkpoint": run["output_dir"] / _CHECKPOINT}
    yield from _loaded("One sentence through a loaded model", bench, job, run, original)


def base(bench: Bench) -> Iterator[Result]:
    """32 sentences of 24 tokens at transformer_base size, 32k subwords, beam 4, once loaded.

    The weights are random, so no beam ends, and each side writes 24 tokens per sentence.
    """
    news = read_lines(bench.data("wmt/news/eng-deu") / "newstest2014.eng")
    lines = [line for line in news if len(line.split()) >= 24][: 2 if bench.quick else 32]
    hparams_set = "transformer_test" if bench.quick else "transformer_base"
    vocabulary, run = bench.reference / NEWS_VOCABULARY, {"output_dir": bench.work / "run"}
    bench.call("t2t", "random_run", **run, vocabulary=vocabulary, hparams_set=hparams_set)
    job = {"batches": [lines], "vocabulary": vocabulary, "max_input_size": 24, "extra_length": 0}
    work = "32 sentences at transformer_base size"
    yield from _loaded(work, bench, job, run, {"hparams_set": hparams_set, "checkpoint": None})


def _loaded(
    work: str, bench: Bench, job: dict[str, Any], run: dict[str, Any], original: dict[str, Any]
) -> Iterator[Result]:
    export, small = _export(bench, run), _export(bench, run, quantize="int8")
    for label, side, function, arguments in [
        ("The original", "original", "decode", original),
        ("CTranslate2 alone, on ids", "t2t", "bare_ctranslate2", {"export": export}),
        ("t2t", "t2t", "decode", run),
        ("t2t, ctranslate2", "t2t", "decode", {"output_dir": export}),
        ("t2t, int8 export", "t2t", "decode", {"output_dir": small}),
    ]:
        measure = bench.call(side, function, **job, **arguments)
        yield Result(work, label, measure, note=f"{measure.details['tokens']:,} tokens out")


def trained(bench: Bench) -> dict[str, Any]:
    return {
        "output_dir": shutil.copytree(
            bench.reference / "trained", bench.work / "trained", copy_function=shutil.copyfile
        ),
        "data_dir": bench.reference / "data/captions",
        "t2t_usr_dir": bench.reference / "usr_dir",
    }


def _export(bench: Bench, run: dict[str, Any], **flags: str) -> Path:
    folder = bench.work / "exports"
    bench.command("t2t", "t2t-exporter", **run, **flags, export_dir=folder, format="ctranslate2")
    return Path(bench.last_output().strip())
