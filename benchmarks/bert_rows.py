"""BERT: the real weights beside `transformers`, fine-tuning on SST-2, and both pretrainings."""

import collections
import math
from collections.abc import Iterator
from typing import Any

from benchmarks.bench import Bench, Measure, read_lines
from benchmarks.report import Result
from t2t.io import hub
from t2t.text import pretrained_vocabulary
from t2t.text.wordpiece_encoder import FIRST_PIECE_ID, WordPieceEncoder

_PRETRAINED = "hf://google-bert/bert-base-uncased"
_FINETUNING_MINUTES, _PRETRAINING_MINUTES = 10, 2


def bert_states(bench: Bench) -> Iterator[Result]:
    """Hidden states of bert-base-uncased on pairs of SST-2's sentences, against transformers'."""
    rows = read_lines(bench.data("sst2") / "dev.tsv")[1 : 5 if bench.quick else 129]
    sentences = [row.partition("\t")[0].title() for row in rows]
    pairs = zip(sentences[::2], sentences[1::2], strict=True)
    job = {"pairs": bench.write_lines("pairs", map("\t".join, pairs))}
    job["states"] = bench.work / "states.npz"
    work = f"Hidden states of {len(rows) // 2} pairs"
    name = _PRETRAINED.removeprefix(hub.SCHEME)
    yield Result(work, "transformers", bench.call("peers", "bert_states", model=name, **job))
    measure = bench.call("bert", "compare_states", model=_PRETRAINED, **job)
    note = f"Largest difference {measure.details['difference']:.1e}"
    yield Result(work, "t2t", measure, "Within 1e-4", note)


def bert_sst2(bench: Bench) -> Iterator[Result]:
    """Dev accuracy after ten minutes of fine-tuning. Only the last step is evaluated."""
    (bench.work / "SST-2").mkdir()
    for name in ("train.tsv", "dev.tsv"):
        lines = read_lines(bench.data("sst2") / name)
        bench.write_lines(f"SST-2/{name}", lines[:9] if bench.quick else lines)
    measure = _train(
        bench,
        "run",
        _FINETUNING_MINUTES,
        problem="sentiment_sst_binary_wordpiece",
        tmp_dir=bench.work,
        hparams_set="bert_base_finetune",
        warm_start_from=_PRETRAINED,
    )
    note = "{accuracy:.1%} at step {step:,}".format(**measure.details)
    yield Result("Fine-tuning bert_base_finetune on SST-2", "t2t", measure, "88%", note)


def bert_pretraining(bench: Bench) -> Iterator[Result]:
    """Two minutes of each pretraining on Multi30k's English, against guessing by frequency."""
    texts = {name: bench.captions(f"{name}.en") for name in ("train", "val")}
    texts = {name: lines[:40] if bench.quick else lines for name, lines in texts.items()}
    data = {
        "problem": "plain_text",
        "source": bench.write_lines("train", texts["train"]),
        "dev_source": bench.write_lines("val", texts["val"]),
        "vocab_size": 4096,
    }
    for objective in ("masked", "electra"):
        hparams = {"hparams_set": "bert_tiny", "hparams": f"pretraining={objective}"}
        measure = _train(bench, objective, _PRETRAINING_MINUTES, **data, **hparams)
        scores = measure.details
        accuracy, loss = _by_frequency(str(bench.work / objective), *texts.values())
        note = (
            f"Step {scores['step']:,}. Masks: {scores['masked_accuracy']:.1%} against "
            f"{accuracy:.1%}, {scores['masked_loss']:.2f} nats against {loss:.2f}."
        )
        if share := scores.get("original_share"):
            entropy = -sum(one * math.log(one) for one in (share, 1 - share))
            note += (
                f" Detection: {scores['detection_accuracy']:.1%} against {share:.1%}, "
                f"{scores['detection_loss']:.3f} nats against {entropy:.3f}."
            )
        yield Result(f"Pretraining bert_tiny, {objective}", "t2t", measure, "The baselines", note)


def _train(bench: Bench, run: str, minutes: int, **flags: Any) -> Measure:
    folders = {"data_dir": bench.work / "data", "output_dir": bench.work / run}
    return bench.train(**flags, **folders, model="bert", generate_data=True, train_minutes=minutes)


def _by_frequency(run: str, train: list[str], dev: list[str]) -> tuple[float, float]:
    """Returns the dev accuracy and loss of a unigram model of the training pieces."""
    vocabulary = pretrained_vocabulary.read(run)
    encoder = WordPieceEncoder(vocabulary.pieces, vocabulary.spelling)
    seen, wanted = (
        collections.Counter(
            i for text in texts for i in encoder.encode(text) if i >= FIRST_PIECE_ID
        )
        for texts in (train, dev)
    )
    total = seen.total() + len(vocabulary.pieces)
    nats = -sum(count * math.log((seen[id_] + 1) / total) for id_, count in wanted.items())
    return wanted[seen.most_common(1)[0][0]] / wanted.total(), nats / wanted.total()


ROWS = {"bert_states": bert_states, "bert_sst2": bert_sst2, "bert_pretraining": bert_pretraining}
