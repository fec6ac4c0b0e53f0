"""Vocabularies, encoding and datagen."""

import random
import string
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, read_lines
from benchmarks.report import Result

NEWS_VOCABULARY = "data/vocab.news_ende.32768.subwords"


def vocabulary(bench: Bench) -> Iterator[Result]:
    """A 32k subword vocabulary from 9 MB of news."""
    work = "32k vocabulary from 9 MB"
    job = {"text": bench.write_lines("news", _news(bench)), "size": _size(bench)}
    theirs, ours = bench.work / "original.subwords", bench.work / "t2t.subwords"
    yield Result(work, "The original", bench.call("original", "vocabulary", **job, target=theirs))
    yield Result(
        work, "SentencePiece BPE", bench.call("peers", "vocabulary", **job, target=bench.work / "s")
    )
    measure = bench.call("t2t", "vocabulary", **job, target=ours)
    note = _verdict("bytes", ours.read_bytes() == theirs.read_bytes())
    yield Result(work, "t2t", measure, "20x; pass SentencePiece", note)


def encode(bench: Bench) -> Iterator[Result]:
    """Encoding that text, with loading the vocabulary and cold caches."""
    work, text = "Encoding 9 MB", bench.write_lines("news", _news(bench))
    job = {"text": text, "vocabulary": bench.reference / NEWS_VOCABULARY}
    original = bench.call("original", "encode", **job)
    yield Result(work, "The original", original)
    bench.call("peers", "vocabulary", text=text, size=_size(bench), target=bench.work / "s")
    pieces = bench.call("peers", "encode", text=text, vocabulary=bench.work / "s.model")
    yield Result(work, "SentencePiece BPE, all cores", pieces)
    for side, in_batch in [("t2t, encode_batch", True), ("t2t, encode for each line", False)]:
        measure = bench.call("t2t", "encode", **job, in_batch=in_batch)
        yield Result(
            work, side, measure, "5x", _verdict("ids", measure.details == original.details)
        )


def datagen(bench: Bench) -> Iterator[Result]:
    """t2t-datagen of captions_ende, as a whole command."""
    work = "t2t-datagen of captions_ende"
    flags = {
        "problem": "captions_ende",
        "t2t_usr_dir": bench.reference / "usr_dir",
        "tmp_dir": bench.captions_folder(),
    }
    theirs, ours = bench.work / "original", bench.work / "t2t"
    original = bench.command("original", "t2t-datagen", **flags, data_dir=theirs)
    yield Result(work, "The original", original)
    measure = bench.command("t2t", "t2t-datagen", **flags, data_dir=ours)
    is_same = _vocabulary_in(ours) == _vocabulary_in(theirs)
    yield Result(work, "t2t", measure, "10x", _verdict("vocabulary", is_same))


def scaling(bench: Bench) -> Iterator[Result]:
    """Datagen of the news once and ten times over; vocabularies of Chinese and of a long token.

    Each Chinese line joins halves of two real ones, so that its long tokens are nearly all new.
    """
    for times, goal in [(1, ""), (10, "0.1x or more; 2,000 MB")]:
        source, target = (
            bench.write_lines(side, _news(bench, f"*.{side}") * times) for side in ("eng", "deu")
        )
        measure = bench.command(
            "t2t",
            "t2t-datagen",
            problem="parallel_text",
            data_dir=bench.work / f"data{times}",
            source=source,
            target=target,
            vocab_size=_size(bench),
        )
        yield Result("t2t-datagen of parallel_text", f"t2t, {9 * times} MB", measure, goal)

    draw = random.Random(0)
    paths = sorted(bench.data("wmt/news/eng-zho").glob("*.zho"))
    real = [line for path in paths for line in read_lines(path)]
    pairs = (draw.sample(real, 2) for _ in range(200 if bench.quick else 200_000))
    chinese = (first[: len(first) // 2] + second[len(second) // 2 :] for first, second in pairs)
    token = "".join(draw.choices(string.ascii_lowercase, k=500 if bench.quick else 100_000))
    for work, lines in [
        ("32k vocabulary from 200,000 lines of Chinese", chinese),
        ("32k vocabulary from 9 MB and a token of 100,000 letters", [*_news(bench), token]),
    ]:
        job = {"text": bench.write_lines("text", lines), "target": bench.work / "subwords"}
        measure = bench.call("t2t", "vocabulary", **job, size=_size(bench))
        yield Result(work, "t2t", measure, "2,000 MB")


def _news(bench: Bench, pattern: str = "*") -> list[str]:
    paths = sorted(bench.data("wmt/news/eng-deu").glob(pattern))
    return [line for path in paths for line in read_lines(path)[: 4 if bench.quick else None]]


def _size(bench: Bench) -> int:
    return 500 if bench.quick else 2**15


def _vocabulary_in(folder: Path) -> bytes:
    return next(folder.glob("vocab.*.subwords")).read_bytes()


def _verdict(what: str, is_same: bool) -> str:
    return f"The original's {what}" if is_same else f"**NOT the original's {what}**"
