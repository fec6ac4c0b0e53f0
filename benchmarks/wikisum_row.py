"""WikiSum's lead sections on WikiGenBench's articles and pages: datagen, training and decoding."""

import html
import itertools
import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import Bench, Measure, read_lines
from benchmarks.report import Result
from t2t.data_generators.datasets.wikisum.examples import PRETRAINED_EOT
from t2t.io import mediawiki, warc
from t2t.io.pages import Page
from t2t.metrics import rouge
from t2t.text import hub_tokenizers

_MODEL = "hf://google/flan-t5-small"
_PROMPT = "Write a Wikipedia article: "  # For the untouched model.
_QUICK_HPARAMS = "max_input_seq_length=8,max_target_seq_length=8,max_length=8,batch_size=16"
_EXTRACT_WORDS = range(20, 301, 20)
_HEADING_WORDS = 8
_PARAGRAPH_WORDS = 60


class Article(NamedTuple):
    inputs: str  # The title and the ranked paragraphs.
    lead: str


def wikisum(bench: Bench) -> Iterator[Result]:
    """ROUGE of WikiSum's lead sections on real pages, after --train_minutes of flan-t5-small."""
    data = {"problem": "wikisum_commoncrawl_lead_section", "data_dir": bench.work / "data"}
    dump, crawl = write_sources(bench)
    measure = bench.command(
        "t2t", "t2t-datagen", **data, source=dump, crawl=crawl, vocab_file=_MODEL
    )
    dev, test = _held_out(bench, dump, data)
    cut = max(
        itertools.product(_EXTRACT_WORDS, (True, False)),
        key=lambda cut: statistics.mean(_rouge_l(_extracts(dev, *cut), dev)),
    )
    extracts = _extracts(test, *cut)
    note = f"{cut[0]} words {'with' if cut[1] else 'without'} the title: {_scores(extracts, test)}"
    yield Result("WikiSum's datagen, and the ranked text alone", "t2t", measure, note=note)

    def decoded(**flags: object) -> tuple[Measure, str]:
        source = bench.write_lines("inputs", (one.inputs for one in test))
        search = "max_input_size=8,extra_length=0,min_length=0" if bench.quick else ""
        measure = bench.command(
            "t2t", "t2t-decoder", **flags, decode_from_file=source, decode_hparams=search
        )
        found = bench.last_output().splitlines()
        pairs = zip(_rouge_l(found, test), _rouge_l(extracts, test), strict=True)
        gains = [ours - theirs for ours, theirs in pairs]
        mean, error = statistics.mean(gains), statistics.stdev(gains) / len(gains) ** 0.5
        return measure, f"{_scores(found, test)}; ROUGE-L gains {mean:.1f} ± {error:.1f}"

    # With the problem named, the untouched model gets the same lengths and search.
    measure, note = decoded(output_dir=_MODEL, **data, source_prefix=_PROMPT)
    yield Result("WikiSum's leads by flan-t5-small as it is", "t2t", measure, note=note)

    run, tiny = bench.work / "run", {}
    if bench.quick:
        tiny = {"hparams": _QUICK_HPARAMS, "decode_hparams": "extra_length=0,min_length=0"}
    length = {} if bench.quick else {"train_minutes": bench.train_minutes}
    measure = bench.train(**data, **length, **tiny, warm_start_from=_MODEL, output_dir=run)
    note = f"{decoded(output_dir=run)[1]}, at step {measure.details['step']}"
    side = f"t2t, --train_minutes={bench.train_minutes:g}"
    yield Result("Fine-tuning it on WikiSum's leads", side, measure, "ROUGE-L gains 5", note)


def _held_out(bench: Bench, dump: Path, data: dict[str, object]) -> list[list[Article]]:
    """Returns dev and test. Leads come from the dump, whole, since the vocabulary lacks letters."""
    encoder = hub_tokenizers.read(_MODEL).untidied()
    leads = {
        encoder.decode(encoder.encode(title + PRETRAINED_EOT)): mediawiki.sections(text)[0].text
        for title, text in mediawiki.articles(dump)
    }
    splits = []
    for split in ("dev", "test"):
        bench.command("t2t", "t2t-inspect", **data, split=split)
        inputs = [json.loads(line)["inputs"] for line in bench.last_output().splitlines()]
        splits.append(
            [Article(one, leads["".join(one.partition(PRETRAINED_EOT)[:2])]) for one in inputs]
        )
    return splits


def _extracts(articles: list[Article], words: int, has_title: bool) -> list[str]:
    texts = (
        one.inputs if has_title else one.inputs.partition(PRETRAINED_EOT)[2] for one in articles
    )
    return [" ".join(text.split()[:words]) for text in texts]


def _rouge_l(found: list[str], articles: list[Article]) -> list[float]:
    pairs = zip(found, articles, strict=True)
    return [rouge.text_rouge("rougeL", [text], [one.lead], "rouge-score") for text, one in pairs]


def _scores(found: list[str], articles: list[Article]) -> str:
    leads = [one.lead for one in articles]
    figures = (
        f"ROUGE-{kind} {rouge.text_rouge(f'rouge{kind}', found, leads, 'rouge-score'):.1f}"
        for kind in "12L"
    )
    return f"{', '.join(figures)} on {len(leads)} test articles"


def write_sources(bench: Bench) -> tuple[Path, Path]:
    """Writes the articles as a MediaWiki dump, and their cited and searched pages as a crawl."""
    lines = read_lines(bench.data("wikigen") / "articles.jsonl.gz")
    entries, pages = [], []
    for number, article in enumerate(map(json.loads, lines[: 30 if bench.quick else None])):
        texts = [_with_paragraphs(page["text"]) for page in article["cited"]]
        texts += [page["text"] for page in article["searched"]]
        # The data has several texts for some URLs, and some URLs that wikitext cannot hold.
        urls = [f"http://example.org/{number}/{index}" for index in range(len(texts))]
        contents = (text.encode(errors="replace") for text in texts)
        pages += map(Page, urls, itertools.repeat("text/plain; charset=utf-8"), contents)
        wikitext = _wikitext(article["text"]) + "".join(f"<ref>{url}</ref>" for url in urls)
        entries.append(
            f"<page><title>{html.escape(article['title'])}</title><ns>0</ns>"
            f"<revision><text>{html.escape(wikitext)}</text></revision></page>"
        )
    crawl = bench.work / "crawl.warc.gz"
    warc.write_pages(pages, crawl)
    return bench.write_lines("dump.xml", ["<mediawiki>", *entries, "</mediawiki>"]), crawl


def _with_paragraphs(text: str) -> str:
    """A cited page has lost its line breaks and full stops, so datagen would keep none of it."""
    words = text.split()
    starts = range(0, len(words), _PARAGRAPH_WORDS)
    return "\n".join(" ".join(words[start : start + _PARAGRAPH_WORDS]) + "." for start in starts)


def _wikitext(text: str) -> str:
    """Marks the headings: short lines that are not indented and do not end as a sentence does."""
    first, *others = (line for line in text.split("\n") if line.strip())

    def marked(line: str) -> str:
        is_short = len(line.split()) <= _HEADING_WORDS and not line[0].isspace()
        return f"== {line} ==" if is_short and line.rstrip()[-1] not in '.:,!?"”' else line.strip()

    return "\n".join([first.strip(), *map(marked, others), ""])
