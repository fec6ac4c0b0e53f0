"""t5-small, from English to German, with a glossary and with tags."""

import collections
import html
import json
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from benchmarks.bench import Bench, Measure, bleu, read_lines
from benchmarks.report import Result

_TAG = re.compile(r"</?\w+>")


def terms(bench: Bench) -> Iterator[Result]:
    """The Wiktionary terms of Dinu et al. (2019), each sentence with its own."""
    rows = [
        line.split("\t") for line in read_lines(bench.data("terms") / "wikt.727.terminology.tsv")
    ]
    rows = rows[: 10 if bench.quick else None]
    news = bench.data("wmt/news/eng-deu")
    english, german = (read_lines(news / f"newstest2017.{side}") for side in ("eng", "deu"))
    lines, references = ([side[int(row[1]) - 1] for row in rows] for side in (english, german))
    tables = [dict(zip(row[2::2], row[3::2], strict=True)) for row in rows]
    for side, options, goal in [
        ("no glossary", {}, ""),
        ("glossary", {"glossary": tables}, "97%, 0.5x"),
    ]:
        measure, outputs = _translate(bench, lines, **options)
        used = [
            bool(re.search(rf"(?<!\w){re.escape(term)}(?!\w)", output))
            for table, output in zip(tables, outputs, strict=True)
            for term in table.values()
        ]
        note = f"{sum(used)} of {len(used)} terms used, BLEU {bleu(outputs, references):.2f}"
        yield Result(f"t5-small on {len(lines)} sentences", side, measure, goal, note)


def markup(bench: Bench) -> Iterator[Result]:
    """The lines with tags among the software help of Hashimoto et al. (2019)."""
    english, german = (
        json.loads((bench.data("markup") / f"ende_{side}_dev.json").read_text("utf-8"))["text"]
        for side in ("en", "de")
    )
    keys = [key for key, text in english.items() if _TAG.search(text)][
        : 10 if bench.quick else None
    ]
    lines, references = [english[key] for key in keys], [german[key] for key in keys]
    work, bare_references = f"t5-small on {len(lines)} tagged lines", list(map(_bare, references))

    measure, outputs = _translate(bench, list(map(_bare, lines)))
    yield Result(
        work, "without their tags", measure, "", f"BLEU {bleu(outputs, bare_references):.2f}"
    )

    measure, outputs = _translate(bench, lines)
    kept = sum(
        sorted(_TAG.findall(line)) == sorted(_TAG.findall(output)) and bool(_spans(output))
        for line, output in zip(lines, outputs, strict=True)
    )
    equal = possible = total = 0
    for output, reference in zip(outputs, references, strict=True):
        wanted = _spans(reference)
        total += wanted.total()
        equal += (wanted & _spans(output)).total()
        possible += sum(count for (_, text), count in wanted.items() if text in _bare(output))
    note = (
        f"BLEU {bleu(list(map(_bare, outputs)), bare_references):.2f} without the tags; {kept} "
        f"lines are XML with the input's tags; {equal} of {total} spans equal the "
        f"reference's, and {possible} have their text in the output"
    )
    yield Result(work, "with their tags", measure, "All lines, within 0.5", note)


def _translate(bench: Bench, lines: list[str], **options: Any) -> tuple[Measure, list[str]]:
    job = bench.write_lines("job.json", [json.dumps({"lines": lines, "options": options})])
    measure = bench.call("pretrained", "translate", model="hf://google-t5/t5-small", job=job)
    return Measure(measure.seconds, measure.peak_mb), measure.details["outputs"]


def _bare(text: str) -> str:
    return html.unescape(" ".join(_TAG.sub("", re.sub("</?(li|ul|p)>", " ", text)).split()))


def _spans(text: str) -> collections.Counter[tuple[str, str]]:
    """Counts each element's name and text. There are none if the text is not well-formed XML."""
    try:
        _, *elements = ElementTree.fromstring(f"<line>{text}</line>").iter()
    except ElementTree.ParseError:
        elements = []
    return collections.Counter((one.tag, "".join(one.itertext()).strip()) for one in elements)


ROWS = {"terms": terms, "markup": markup}
