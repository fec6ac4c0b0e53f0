"""The recipes of the docs: from raw files through training to a figure and decoded output."""

import dataclasses
import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.bench import Bench, SideError, read_lines
from benchmarks.report import Result
from benchmarks.training_rows import tiny_training

_QUICK_LINES = 60
_SMALL = "transformer_small_text"
_PROMPTS = ("the company said", "it is not")


@dataclasses.dataclass(frozen=True)
class Recipe:
    work: str
    problem: str
    hparams_set: str
    metrics: Sequence[str]
    inputs: Sequence[str]  # Decoded at the end. The first and its output go into the note.
    goal: str = ""
    model: str = "transformer"
    has_test_split: bool = True


def ptb(bench: Bench) -> Iterator[Result]:
    """Test perplexity on the Penn Treebank, with context across sentences."""
    for name in ("ptb.train.txt.gz", "ptb.valid.txt", "ptb.test.txt"):
        source = "ptb.train.txt.gz" if bench.quick else name  # All words must be in train.
        _write_raw(bench, name.removesuffix(".gz"), read_lines(bench.data("ptb") / source))
    prompts = ["the", "it is"] if bench.quick else _PROMPTS
    problem, goal = "languagemodel_ptb10k", "Under 100 in 30 minutes"
    yield run(bench, Recipe("PTB", problem, "transformer_ptb", ["perplexity"], prompts, goal))


def lm1b(bench: Bench) -> Iterator[Result]:
    """Per-word perplexity on a sample of lm1b, which is 1/1,300 of the full benchmark.

    Of the sample's 24,321 sentences, the last 2,000 are held out. The word list is made by the
    benchmark's rule, from the others: the words that occur at least three times.
    """
    paths = sorted(bench.data("lm1b").glob("*.tokens"))
    lines = [line for path in paths for line in read_lines(path)]
    train, held_out = lines[:-2000], lines[-2000:]
    counts = Counter(word for line in train for word in line.split())
    _write_raw(bench, "news.en-00001-of-00100", train)
    _write_raw(bench, "news.en.heldout-00000-of-00050", held_out)
    _write_raw(bench, "vocab-2016-09-10.txt", [word for word, n in counts.most_common() if n > 2])
    problem, metrics = "languagemodel_lm1b8k", ["word_perplexity"]
    yield run(bench, Recipe("lm1b", problem, _SMALL, metrics, _PROMPTS, has_test_split=False))


def wiki_lm(bench: Bench) -> Iterator[Result]:
    """Per-word perplexity on held-out articles of a shortened Wikipedia dump."""
    pattern = "enwiki-table-*" if bench.quick else "enwiki-latest-*"
    dump = next(bench.data("wiki/dumps").glob(pattern))
    problem, metrics = "languagemodel_wiki_dump", ["word_perplexity", "bits_per_character"]
    recipe = Recipe("a Wikipedia dump", problem, _SMALL, metrics, _PROMPTS)
    yield run(bench, recipe, source=dump, vocab_size=8192)


def icepahc(bench: Bench) -> Iterator[Result]:
    """Labelled bracket F1 on two held-out texts of IcePaHC, with greedy search."""
    for path in bench.data("icepahc").glob("1883*" if bench.quick else "*.psd"):
        shutil.copyfile(path, raw_folder(bench) / path.name)
    inputs = ["Hann gekk upp strætið .", "Menn setja lög sín á bækur ."]
    recipe = Recipe(
        "IcePaHC",
        "parsing_icepahc",
        "transformer_parser_small",
        ["bracket_f1"],
        inputs,
        "Over 65",
        model="transformer_parser",
    )
    yield run(bench, recipe)


def sst2(bench: Bench) -> Iterator[Result]:
    """Accuracy on SST-2's dev set, from scratch. GLUE's test set has no labels."""
    for name in ("train.tsv", "dev.tsv"):
        _write_raw(bench, name, read_lines(bench.data("sst2") / name))
    recipe = Recipe(
        "SST-2",
        "sentiment_sst_binary",
        "transformer_labels",
        ["accuracy"],
        ["a warm , funny film", "dull and far too long"],
        "Over 0.78",
        model="transformer_encoder",
        has_test_split=False,
    )
    yield run(bench, recipe)


ROWS = {"ptb": ptb, "lm1b": lm1b, "wiki_lm": wiki_lm, "icepahc": icepahc, "sst2": sst2}


def run(bench: Bench, recipe: Recipe, **datagen_flags: object) -> Result:
    """Starts from `raw_folder`. The time is the trainer's, and the checkpoint is its last."""
    data, folder = {"data_dir": bench.work / "data"}, {"output_dir": bench.work / "run"}
    problem = {"problem": recipe.problem, **data}
    bench.command("t2t", "t2t-datagen", **problem, **datagen_flags, tmp_dir=raw_folder(bench))
    measure = bench.command(
        "t2t",
        "t2t-trainer",
        **problem,
        **folder,
        **(tiny_training() if bench.quick else {}),
        model=recipe.model,
        hparams_set=recipe.hparams_set,
        train_minutes=bench.train_minutes,
        random_seed=1,
    )
    limit = {"eval_steps": 1} if bench.quick else {}
    bench.command(
        "t2t", "t2t-eval", **data, **folder, **limit, eval_use_test_set=recipe.has_test_split
    )
    scores = json.loads(bench.last_output())
    outputs = bench.decode(recipe.inputs, **folder, decode_hparams="beam_size=1,extra_length=40")
    if len(outputs) != len(recipe.inputs):
        raise SideError(f"{len(recipe.inputs)} inputs gave {len(outputs)} outputs.")

    figures = ", ".join(f"{name} {scores[name]:.4g}" for name in recipe.metrics)
    note = (
        f"{'Test' if recipe.has_test_split else 'Dev'} {figures} at step {scores['step']:,}; "
        f"{recipe.inputs[0]!r:.60} gives {outputs[0]!r:.120}"
    )
    side = f"t2t, --train_minutes={bench.train_minutes:g}"
    measure = dataclasses.replace(measure, details=scores)
    return Result(f"Training on {recipe.work}", side, measure, recipe.goal, note)


def raw_folder(bench: Bench) -> Path:
    """The row's --tmp_dir. Files that are already there are not downloaded."""
    folder = bench.work / "raw"
    folder.mkdir(exist_ok=True)
    return folder


def _write_raw(bench: Bench, name: str, lines: Sequence[str]) -> None:
    path = raw_folder(bench) / name
    bench.write_lines(str(path), lines[: _QUICK_LINES if bench.quick else None])
