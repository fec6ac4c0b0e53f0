"""Pretrained models beside `transformers`, fine-tuning on a memory, and domain adaptation."""

from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from benchmarks import decoding_rows
from benchmarks.bench import Bench, Measure, bleu, read_lines
from benchmarks.report import Result

_T5, _TO_GERMAN = "google-t5/t5-small", "translate English to German: "
_FINETUNING_MINUTES, _ADAPTATION_MINUTES = 10, 2
_PEER_BATCH = 32


def pretrained_lines(bench: Bench) -> Iterator[Result]:
    """Greedy outputs of four real models, against those of transformers."""
    news = _news(bench, "newstest2014.eng", 200)
    articles = [" ".join(news[start : start + 10]) for start in range(0, len(news) // 2, 10)]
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
    sources, references = map(list, zip(*splits["test"], strict=True))
    files = {
        name: bench.write_lines(f"{name}.tsv", map("\t".join, splits[name])) for name in splits
    }

    def score(model: Any) -> float:
        flags = {"output_dir": model, "source_prefix": prefix, "engine": "ctranslate2"}
        return bleu(bench.decode(sources, **flags), references)

    measure = bench.train(
        generate_data=True, problem="parallel_text", pairs=files["train"], dev_pairs=files["dev"],
        columns="1,2", data_dir=bench.work / "data", output_dir=bench.work / "run",
        warm_start_from=f"hf://{_T5}", source_prefix=prefix, train_minutes=_FINETUNING_MINUTES,
    )  # fmt: skip
    note = (
        f"BLEU {score(f'hf://{_T5}'):.2f} untouched and {score(bench.work / 'run'):.2f} at step "
        f"{measure.details['step']}, from {len(splits['train']):,} pairs, on {len(sources)}"
    )
    yield Result("Fine-tuning t5-small on TICO-19", "t2t", measure, "2 BLEU more", note)


def tico_splits(bench: Bench) -> dict[str, list[tuple[str, str]]]:
    """Of each five documents in the file's order, the second is for dev and the fifth for test."""
    documents: dict[str, list[tuple[str, str]]] = {}
    for unit in ElementTree.parse(bench.data("wmt/tmx") / "all.en-fr.tmx").iter("tu"):
        source, target = (" ".join((one.text or "").split()) for one in unit.iter("seg"))
        documents.setdefault(unit.attrib["tuid"].partition(":")[0], []).append((source, target))
    splits: dict[str, list[tuple[str, str]]] = {"train": [], "dev": [], "test": []}
    for number, pairs in enumerate(documents.values()):
        splits[{1: "dev", 4: "test"}.get(number % 5, "train")] += pairs[
            : 1 if bench.quick else None
        ]
    return splits


def adaptation(bench: Bench) -> Iterator[Result]:
    """Two minutes of news for the original's model of captions, with and without captions."""
    run = decoding_rows.trained(bench)
    years = [f"newstest{year}" for year in range(2009, 2021) if year != 2013]
    texts = {
        "news": [
            [line for stem in years for line in _news(bench, f"{stem}.{code}")]
            for code in ("eng", "deu")
        ],
        "news_dev": [_news(bench, f"newstest2013.{code}", 1000) for code in ("eng", "deu")],
        "captions": [bench.captions(f"train.{code}") for code in ("en", "de")],
        "captions_dev": [
            bench.captions(f"val.{code}")[: 8 if bench.quick else None] for code in ("en", "de")
        ],
    }

    def files(*names: str) -> list[list[Any]]:
        return [[bench.write_lines(f"{one}.{n}", texts[one][n]) for one in names] for n in (0, 1)]

    def scores(**model: Any) -> str:
        found = {
            name: bleu(
                bench.decode(texts[f"{name}_dev"][0], **model, engine="ctranslate2"),
                texts[f"{name}_dev"][1],
            )
            for name in ("news", "captions")
        }
        return "BLEU {news:.1f} on news and {captions:.1f} on captions".format(**found)

    before, work = scores(**run), "Adapting captions_tiny to news"
    [vocabulary] = run["data_dir"].glob("vocab.*")
    for label, corpora in {"news alone": ["news"], "with captions": ["news", "captions"]}.items():
        (sources, targets), [[dev_source], [dev_target]] = files(*corpora), files("news_dev")
        measure = bench.train(
            generate_data=True, problem="parallel_text", source=sources, target=targets,
            dev_source=dev_source, dev_target=dev_target, vocab_file=vocabulary,
            **({"corpus_weights": "1,1"} if len(corpora) > 1 else {}),
            data_dir=bench.work / f"data {label}", output_dir=bench.work / label,
            warm_start_from=run["output_dir"], t2t_usr_dir=run["t2t_usr_dir"],
            hparams_set="captions_tiny", train_minutes=_ADAPTATION_MINUTES,
        )  # fmt: skip
        note = f"{scores(output_dir=bench.work / label)}. Before: {before}."
        yield Result(work, f"t2t, {label}", measure, note=note)


def _news(bench: Bench, name: str, count: int | None = None) -> list[str]:
    return read_lines(bench.data("wmt/news/eng-deu") / name)[: 20 if bench.quick else count]


def _timing(measure: Measure) -> Measure:
    return Measure(measure.seconds, measure.peak_mb)


def _equal(ours: Measure, theirs: Measure) -> str:
    pairs = zip(ours.details["outputs"], theirs.details["outputs"], strict=True)
    return f"{sum(first == second for first, second in pairs)} equal"


ROWS = {
    row.__name__: row for row in (pretrained_lines, t5_decoding, t5_step, t5_finetuning, adaptation)
}
