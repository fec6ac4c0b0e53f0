"""t2t's BERT with pretrained weights, against the states that the peers' side has stored."""

from typing import Any

import numpy as np
import timing

from t2t import registry, runtime
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.task import Task
from t2t.text import pretrained_vocabulary
from t2t.text.text_encoder import EOS_ID
from t2t.text.wordpiece_encoder import WordPieceEncoder


def compare_states(model: str, pairs: str, states: str) -> dict[str, Any]:
    runtime.import_tensorflow(with_onednn=True)
    import tensorflow as tf

    from t2t.models.bert import pretrained

    vocabulary = pretrained_vocabulary.read(model)
    encoder = WordPieceEncoder(vocabulary.pieces, vocabulary.spelling, takes_pairs=True)
    task = Task({"targets": "symbol"}, {"targets": encoder.vocab_size})
    hparams = registry.hparams("bert_base")
    run = Experiment("", "", "bert", "bert_base", hparams, "", task, {"targets": encoder})
    bert = run.build_model()
    pretrained.from_huggingface(run, bert, model)

    rows = [[*encoder.encode(pair), EOS_ID] for pair in timing.read_lines(pairs)]
    ids = bert.embeddings.add_special_tokens(tf.ragged.constant(rows).to_tensor())
    graph = tf.function(bert.hidden_states, autograph=False)
    graph(ids)
    seconds, ours = timing.timed(graph, ids)
    difference = np.abs(ours.numpy()[ids.numpy() != 0] - np.load(states)["states"]).max()
    return {"seconds": seconds, "difference": float(difference)}


if __name__ == "__main__":
    timing.main(compare_states)
