"""What the tests of BERT share."""

import json
import random
from pathlib import Path

import numpy as np

from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.task import Task
from t2t.text import pretrained_vocabulary
from t2t.text.wordpiece_encoder import WordPieceEncoder
from tests.models.shrunk_bert import shrunk

FIXTURES = Path(__file__).parent / "fixtures"
BERT = str(FIXTURES / "bert")
# The size of the models there.
SMALL = (
    "hidden_size=16,filter_size=24,num_heads=2,num_hidden_layers=2,max_positions=40,max_length=39"
)


def pieces(takes_pairs=False):
    found = pretrained_vocabulary.read(BERT)
    return WordPieceEncoder(found.pieces, found.spelling, takes_pairs)


def experiment(targets, encoder=None, **changes):
    """`targets` is a modality: symbol for pretraining, class_label, span or span_or_none."""
    encoder = encoder or pieces(takes_pairs=targets != "symbol")
    kinds = {"targets": targets} | ({} if targets == "symbol" else {"inputs": "symbol"})
    sizes = {name: encoder.vocab_size for name, kind in kinds.items() if kind == "symbol"}
    task = Task(kinds, sizes | ({"targets": 3} if targets == "class_label" else {}))
    hparams = shrunk("bert_base")[1].replace(**changes)
    encoders = dict.fromkeys(kinds, encoder)
    return Experiment("run", "problem", "bert", "bert_base", hparams, "data", task, encoders)


def batch(encoder, texts, width=0):
    rows = [[*encoder.encode(text), 1] for text in texts]
    width = max(width, *map(len, rows))
    return np.array([row + [0] * (width - len(row)) for row in rows], "int32")


def squad(count, seed):
    """The answer is the word Café, which stands somewhere in a passage, or nowhere."""
    rng, paragraphs = random.Random(seed), []
    for number in range(count):
        words, answers = rng.choices(["the", "dog", "cat", "run", "狗"], k=rng.randint(4, 40)), []
        if number % 4:
            at = rng.randrange(len(words))
            words.insert(at, "Café")
            start = sum(len(word) + 1 for word in words[:at])
            answers = [{"text": "Café", "answer_start": start}]
        question = {"id": f"q{number}", "question": "The?", "answers": answers}
        paragraphs.append({"context": " ".join(words), "qas": [question]})
    return {"version": "v2.0", "data": [{"title": "Toy", "paragraphs": paragraphs}]}


def write_json(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False), "utf-8")
    return str(path)
