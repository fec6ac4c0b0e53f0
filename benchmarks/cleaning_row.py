"""The precision and recall of `t2t-datagen --clean`, on Multi30k with planted noise."""

import csv
import random
from collections.abc import Iterator

from benchmarks.bench import Bench, read_lines
from benchmarks.report import Result
from t2t.data_generators.own_files import noise
from t2t.io import tmx

Pair = tuple[str, str]

_SHARE_OF_EACH_KIND = 0.025


def cleaning(bench: Bench) -> Iterator[Result]:
    """--clean on Multi30k with four kinds of planted noise, and on the untouched pairs."""
    pairs = zip(bench.captions("train.en"), bench.captions("train.de"), strict=True)
    # Multi30k's own few duplicates would be counted as false alarms.
    clean = list(dict.fromkeys(pairs))[: 400 if bench.quick else None]
    rows = _planted(clean, _foreign_sentences(bench))
    for work, labeled in [
        ("With planted noise", rows),
        ("Untouched", [(one, "") for one in clean]),
    ]:
        source = bench.write_lines("source", (pair[0] for pair, _ in labeled))
        target = bench.write_lines("target", (pair[1] for pair, _ in labeled))
        folder = bench.work / work
        flags = {"problem": "parallel_text", "source": source, "target": target, "clean": True}
        measure = bench.command("t2t", "t2t-datagen", **flags, data_dir=folder)
        with open(folder / "parallel_text.dropped.tsv", encoding="utf-8", newline="") as file:
            report = csv.DictReader(file, delimiter="\t")
            found = {int(row["line"]): row["kind"] for row in report}
        planted = {line: kind for line, (_, kind) in enumerate(labeled, start=1) if kind}
        for kinds in [*([kind] for kind in noise.KINDS if planted), noise.KINDS]:
            ours, true = ({n for n in by if by[n] in kinds} for by in (found, planted))
            note = f"{len(ours):,} of {len(labeled):,} pairs dropped"
            if true:
                precision, recall = (len(ours & true) / max(len(one), 1) for one in (ours, true))
                note = f"precision {precision:.1%}, recall {recall:.1%} of {len(true):,}"
            yield Result(work, kinds[0] if len(kinds) == 1 else "any kind", measure, note=note)


def _planted(clean: list[Pair], foreign: list[list[str]]) -> list[tuple[Pair, str]]:
    """Adds noise, which is made from random pairs. Returns each pair with its kind, or with ""."""
    rng = random.Random(0)

    def with_side(pair: Pair, side: int, text: str) -> Pair:
        return (pair[0], text) if side else (text, pair[1])

    def copy(pair: Pair, _: int) -> Pair:
        text = rng.choice(pair)
        return text, rng.choice([text, text.lower(), text.rstrip(".")])

    def wrong_language(pair: Pair, side: int) -> Pair:
        """Swaps the sides, or gives one the other's language or a third, at about its length."""
        texts = rng.choice([None, [one[1 - side] for one in rng.sample(clean, 20)], *foreign])
        if texts is None:
            return pair[1], pair[0]
        nearest = min(rng.sample(texts, 20), key=lambda text: abs(len(text) - len(pair[side])))
        return with_side(pair, side, nearest)

    def length_ratio(pair: Pair, side: int) -> Pair:
        """Keeps a fifth of a side's words, or adds three other sentences to it."""
        words = pair[side].split()
        longer = [pair[side], *(one[side] for one in rng.sample(clean, 3))]
        return with_side(pair, side, " ".join(rng.choice([words[: -(-len(words) // 5)], longer])))

    makers = [lambda pair, _: pair, copy, wrong_language, length_ratio]
    count = round(_SHARE_OF_EACH_KIND * len(clean))
    placed = [(float(index), pair, "") for index, pair in enumerate(clean)]
    chosen = iter(rng.sample(range(len(clean)), 4 * count))
    for kind, make in zip(noise.KINDS, makers, strict=True):
        for index in (next(chosen) for _ in range(count)):
            # After its origin, so that a duplicate is the later of the two.
            position = rng.uniform(index + 0.5, len(clean))
            placed.append((position, make(clean[index], rng.randrange(2)), kind))
    return [(pair, kind) for _, pair, kind in sorted(placed)]


def _foreign_sentences(bench: Bench) -> list[list[str]]:
    """French and Chinese."""
    units = tmx.read_units(str(bench.data("wmt/tmx") / "all.en-fr.tmx"))
    french = [text for _, texts in units for language, text in texts if language == "fr"]
    return [french, read_lines(bench.data("wmt/news/eng-zho") / "newstest2017.zho")]
