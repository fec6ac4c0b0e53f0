"""WikiSum on the sample dump: datagen, training and decoding."""

import html
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.report import Result
from t2t.data_generators.datasets.wikisum.citations import cited_urls
from t2t.data_generators.datasets.wikisum.examples import EOT
from t2t.io import mediawiki, warc
from t2t.io.pages import Page
from t2t.metrics import rouge

_DUMP = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_UNRELATED_PAGES_PER_ARTICLE = 3
_INPUT_IDS, _TARGET_IDS = 400, 100
_WORDS_SCORED = 80


def wikisum(bench: Bench) -> Iterator[Result]:
    """ROUGE of lead sections after --train_minutes on the sample dump, with stand-in references.

    The figures say nothing about the real WikiSum: see `write_crawl`.
    """
    work, run = "Training on its lead sections", bench.work / "run"
    data = {"problem": "wikisum_commoncrawl_lead_section", "data_dir": bench.work / "data"}
    dump = bench.data("wiki/dumps") / _DUMP
    crawl = write_crawl(bench, dump, bench.work / "crawl.warc.gz", 25 if bench.quick else None)
    measure = bench.command(
        "t2t", "t2t-datagen", **data, tmp_dir=bench.work, source=dump, crawl=crawl
    )
    held_out = []
    for split in ("dev", "test"):
        bench.command("t2t", "t2t-inspect", **data, split=split)
        held_out += map(json.loads, bench.last_output().splitlines())
    inputs = [one["inputs"] for one in held_out]
    leads = [one["targets"].partition(" == ")[0] for one in held_out]
    extracts = [text.partition(EOT)[2] for text in inputs]
    note = f"tf-idf alone: {_scores(extracts, leads)}"
    yield Result("Datagen of WikiSum, stand-in references", "t2t", measure, note=note)

    hparams = f"max_input_seq_length={_INPUT_IDS},max_target_seq_length={_TARGET_IDS}"
    hparams += f",max_length={_INPUT_IDS}"
    length: dict[str, object] = {"train_minutes": bench.train_minutes}
    if bench.quick:
        hparams += ",num_hidden_layers=1,hidden_size=8,filter_size=8,num_heads=1"
        length = {"train_steps": 2, "eval_steps": 1}
    measure = bench.command(
        "t2t",
        "t2t-trainer",
        **data,
        **length,
        model="transformer",
        hparams_set="transformer_multi30k",
        hparams=hparams,
        output_dir=run,
        random_seed=1,
    )
    search = f"beam_size=4,max_input_size={8 if bench.quick else _INPUT_IDS}"
    note = _scores(bench.decode(inputs, output_dir=run, decode_hparams=search), leads)
    yield Result(work, f"t2t, --train_minutes={bench.train_minutes:g}", measure, note=note)


def write_crawl(bench: Bench, dump: Path, path: Path, article_count: int | None = None) -> Path:
    """The sample crawl lacks the pages that the sample dump cites, so others stand in for them.

    An article's first URL gets its own text after the lead. The next get unrelated saved pages.
    """
    saved = itertools.cycle(map(Path.read_bytes, sorted(bench.data("wiki/html").iterdir())))

    def pages() -> Iterator[Page]:
        for _, wikitext in itertools.islice(mediawiki.articles(dump), article_count):
            lines = "\n".join(one.text for one in mediawiki.sections(wikitext)[1:]).splitlines()
            body = "".join(f"<p>{html.escape(line)}</p>" for line in lines).encode()
            contents = [body, *itertools.islice(saved, _UNRELATED_PAGES_PER_ARTICLE)]
            for url, content in zip(cited_urls(wikitext), contents, strict=False):
                yield Page(url, "text/html", content)

    warc.write_pages(pages(), path)
    return path


def _scores(found: list[str], wanted: list[str]) -> str:
    starts = [[" ".join(one.split()[:_WORDS_SCORED]) for one in texts] for texts in (found, wanted)]
    figures = (f"ROUGE-{kind} {rouge.text_rouge(f'rouge{kind}', *starts):.1f}" for kind in "12L")
    return f"{', '.join(figures)} on {len(wanted)} held-out articles"
