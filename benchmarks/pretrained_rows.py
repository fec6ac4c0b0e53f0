"""Pretrained models beside `transformers`, and the ways to learn from few pairs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from benchmarks import decoding_rows
from benchmarks.bench import Bench, Measure, bleu, read_lines
from benchmarks.report import Result

Pairs = list[tuple[str, str]]
Files = list[Path]  # Of sources, and of targets.

_T5, _TO_GERMAN = "google-t5/t5-small", "translate English to German: "
_FINETUNING_MINUTES, _STEPS = 10, 500
_PEER_BATCH = 32


def pretrained_lines(bench: Bench) -> Iterator[Result]:
    """Greedy outputs of four real models, against those of transformers."""
    news = _news(bench, "newstest2014.eng", 200)
    articles = [" ".join(news[start : start + 5]) for start in range(0, len(news) // 4, 5)]
    cases = {
        _T5: ([_TO_GERMAN + line for line in news], 100),
        "google/flan-t5-small": ([_TO_GERMAN + line for line in news], 100),
        "distilbert/distilgpt2": ([" ".join(line.split()[:8]) for line in news], 20),
        "facebook/bart-large-cnn": (articles, 0),
    }
    for model, (lines, extra_length) in cases.items():
        job = {"model": model, "lines": lines, "beam_size": 1, "extra_length": extra_length}
        work = f"{model}, greedy, {len(lines)} lines"
        theirs = bench.call("peers", "generate", **job, batch_size=_PEER_BATCH)
        yield Result(work, "transformers", _timing(theirs))
        for engine in ("keras", "ctranslate2"):
            ours = bench.call(
                "pretrained", "decode", **job | {"model": f"hf://{model}"}, engine=engine
            )
            yield Result(work, f"t2t, {engine}", _timing(ours), "99% equal", _equal(ours, theirs))


def t5_decoding(bench: Bench) -> Iterator[Result]:
    """Beam 4 of t5-small on 200 news sentences, once it is loaded."""
    lines = [_TO_GERMAN + line for line in _news(bench, "newstest2014.eng", 200)]
    references = _news(bench, "newstest2014.deu", 200)
    job = {"model": _T5, "lines": lines, "beam_size": 4, "extra_length": 100}

    def result(side: str, measure: Measure, goal: str = "") -> Result:
        note = f"BLEU {bleu(measure.details['outputs'], references):.1f}"
        return Result("t5-small, beam 4, 200 sentences", side, _timing(measure), goal, note)

    yield result("transformers", bench.call("peers", "generate", **job, batch_size=_PEER_BATCH))
    int8 = {"format": "ctranslate2", "quantize": "int8", "export_dir": bench.work / "int8"}
    bench.command("t2t", "t2t-exporter", output_dir=f"hf://{_T5}", **int8)
    for side, model, engine, goal in [
        ("t2t", f"hf://{_T5}", "keras", "1.5x"),
        ("t2t, ctranslate2", f"hf://{_T5}", "ctranslate2", "4x"),
        ("t2t, int8 export", int8["export_dir"], "ctranslate2", ""),
    ]:
        measure = bench.call("pretrained", "decode", **job | {"model": model}, engine=engine)
        yield result(side, measure, goal)


def t5_step(bench: Bench) -> Iterator[Result]:
    """A fine-tuning step of t5-small on 16 pairs of 32 tokens, with dropout wherever T5 has it."""
    job = {"model": _T5, "rows": 16, "length": 32, "repeats": 1 if bench.quick else 7}
    work, dropout = "A step of t5-small", "attention_dropout=0.1,relu_dropout=0.1"
    yield Result(work, "transformers", bench.call("peers", "t5_step", **job))
    for side, backend, hparams in [
        ("t2t", "tensorflow", dropout),
        ("t2t on JAX", "jax", dropout),
        ("t2t, lora_rank=8", "tensorflow", f"{dropout},lora_rank=8"),
    ]:
        measure = bench.call("pretrained", "step", **job, backend=backend, hparams=hparams)
        yield Result(work, side, measure, "1.2x")


def t5_finetuning(bench: Bench) -> Iterator[Result]:
    """Ten minutes of t5-small on TICO-19 English-French, scored on held-out documents."""
    splits, prefix = tico_splits(bench), "translate English to French: "
    train, dev = (_columns(bench, name, splits[name]) for name in ("train", "dev"))
    flags = {"warm_start_from": f"hf://{_T5}", "train_minutes": _FINETUNING_MINUTES}
    measure = _train(bench, "run", [train], dev, **flags, source_prefix=prefix)

    def score(model: Any) -> float:
        return _score(bench, splits["test"], output_dir=model, source_prefix=prefix)

    note = (
        f"BLEU {score(f'hf://{_T5}'):.2f} untouched and {score(bench.work / 'run'):.2f} at step "
        f"{measure.details['step']}, from {len(splits['train']):,} pairs, on {len(splits['test'])}"
    )
    yield Result("Fine-tuning t5-small on TICO-19", "t2t", measure, "2 BLEU more", note)


def tico_splits(bench: Bench) -> dict[str, Pairs]:
    """Of each five documents in the file's order, the second is for dev and the fifth for test."""
    documents: dict[str, Pairs] = {}
    for unit in ElementTree.parse(bench.data("wmt/tmx") / "all.en-fr.tmx").iter("tu"):
        source, target = (" ".join((one.text or "").split()) for one in unit.iter("seg"))
        documents.setdefault(unit.attrib["tuid"].partition(":")[0], []).append((source, target))
    splits: dict[str, Pairs] = {"train": [], "dev": [], "test": []}
    for number, pairs in enumerate(documents.values()):
        splits[{1: "dev", 4: "test"}.get(number % 5, "train")] += pairs[
            : 1 if bench.quick else None
        ]
    return splits


def tico_from_scratch(bench: Bench) -> Iterator[Result]:
    """The default Transformer on the same pairs and held-out documents."""
    splits = tico_splits(bench)
    train, dev = (_columns(bench, name, splits[name]) for name in ("train", "dev"))
    measure = _train(bench, "run", [train], dev, train_steps=_STEPS)
    note = f"BLEU {_score(bench, splits['test'], output_dir=bench.work / 'run'):.2f}"
    yield Result("TICO-19 from scratch", "t2t", measure, note=note)


def adaptation(bench: Bench) -> Iterator[Result]:
    """Adapts the original's model of captions to news, with and without captions mixed in."""
    run = decoding_rows.trained(bench)
    years = [f"newstest{year}" for year in range(2009, 2021) if year != 2013]
    news = _columns(bench, "news", [pair for stem in years for pair in _news_pairs(bench, stem)])
    captions = _columns(bench, "captions", _captions(bench, "train"))
    dev = {"news": _news_pairs(bench, "newstest2013")[:1000], "captions": _captions(bench, "val")}

    def scores(**model: Any) -> str:
        found = (f"{_score(bench, pairs, **model):.1f} on {name}" for name, pairs in dev.items())
        return f"BLEU {' and '.join(found)}"

    before = scores(**run)
    [vocabulary] = run["data_dir"].glob("vocab.*")
    flags = {
        "vocab_file": vocabulary,
        "warm_start_from": bench.reference / "trained",
        "train_steps": _STEPS,
    }
    for label, corpora, weights in [
        ("news alone", [news], {}),
        ("with captions", [news, captions], {"corpus_weights": "3,1"}),
    ]:
        dev_files = _columns(bench, "dev", dev["news"])
        measure = _train(bench, label, corpora, dev_files, **flags, **weights)
        note = f"{scores(output_dir=bench.work / label)}. Before: {before}."
        yield Result("Adapting captions_tiny to news", f"t2t, {label}", measure, note=note)


def back_translation(bench: Bench) -> Iterator[Result]:
    """3,000 pairs of Multi30k, alone and with the back-translations of its other German lines."""
    pairs, dev = _captions(bench, "train"), _columns(bench, "dev", _captions(bench, "val"))
    split = len(pairs) // 2 if bench.quick else 3000
    real, german = _columns(bench, "real", pairs[:split]), [text for _, text in pairs[split:]]
    _train(bench, "backward", [real[::-1]], dev[::-1], train_steps=_STEPS)
    english = bench.decode(german, output_dir=bench.work / "backward", engine="ctranslate2")
    synthetic = _columns(bench, "synthetic", list(zip(english, german, strict=True)))
    tagged = {"source_prefix": ["", "<BT> "], "corpus_weights": "1,3"}
    for label, corpora, flags in [("real", [real], {}), ("tagged", [real, synthetic], tagged)]:
        measure = _train(bench, f"{label} run", corpora, dev, **flags, train_steps=_STEPS)
        test = _captions(bench, "test_2016_flickr")
        note = f"BLEU {_score(bench, test, output_dir=bench.work / f'{label} run'):.1f}"
        yield Result("3,000 pairs of Multi30k", f"t2t, {label}", measure, note=note)


def _train(bench: Bench, run: str, corpora: list[Files], dev: Files, **flags: Any) -> Measure:
    sources, targets = map(list, zip(*corpora, strict=True))
    return bench.train(
        generate_data=True, problem="parallel_text", source=sources, target=targets,
        dev_source=dev[0], dev_target=dev[1], data_dir=bench.work / f"{run} data",
        output_dir=bench.work / run, **flags,
    )  # fmt: skip


def _score(bench: Bench, pairs: Pairs, **model: Any) -> float:
    sources, references = map(list, zip(*pairs, strict=True))
    return bleu(bench.decode(sources, **model, engine="ctranslate2"), references)


def _columns(bench: Bench, name: str, pairs: Pairs) -> Files:
    return [bench.write_lines(f"{name}.{n}", (pair[n] for pair in pairs)) for n in (0, 1)]


def _captions(bench: Bench, stem: str) -> Pairs:
    pairs = zip(bench.captions(f"{stem}.en"), bench.captions(f"{stem}.de"), strict=True)
    return list(pairs)[: 20 if bench.quick else None]


def _news_pairs(bench: Bench, stem: str) -> Pairs:
    return list(zip(_news(bench, f"{stem}.eng"), _news(bench, f"{stem}.deu"), strict=True))


def _news(bench: Bench, name: str, count: int | None = None) -> list[str]:
    return read_lines(bench.data("wmt/news/eng-deu") / name)[: 20 if bench.quick else count]


def _timing(measure: Measure) -> Measure:
    return Measure(measure.seconds, measure.peak_mb)


def _equal(ours: Measure, theirs: Measure) -> str:
    pairs = zip(ours.details["outputs"], theirs.details["outputs"], strict=True)
    return f"{sum(first == second for first, second in pairs)} equal"


ROWS = {
    row.__name__: row
    for row in (
        *(pretrained_lines, t5_decoding, t5_step, t5_finetuning),
        *(tico_from_scratch, adaptation, back_translation),
    )
}
