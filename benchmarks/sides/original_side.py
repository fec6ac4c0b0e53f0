"""Tensor2Tensor's side, on its own Python 3.7."""

from __future__ import annotations

from typing import Any

import timing


def vocabulary(text: str, size: int, target: str) -> dict[str, Any]:
    from tensor2tensor.data_generators.text_encoder import SubwordTextEncoder

    def build() -> None:
        lines = timing.read_lines(text)
        SubwordTextEncoder.build_from_generator(lines, size, 200).store_to_file(target)

    return {"seconds": timing.timed(build)[0]}


def encode(text: str, vocabulary: str) -> dict[str, Any]:
    from tensor2tensor.data_generators.text_encoder import SubwordTextEncoder

    lines = timing.read_lines(text)
    seconds, ids = timing.timed(lambda: list(map(SubwordTextEncoder(vocabulary).encode, lines)))
    return {"seconds": seconds, "ids": timing.digest(ids)}


def step(rows: int, length: int, size: int, repeats: int) -> dict[str, Any]:
    import tensorflow as tf

    model = _model("transformer_small", size, "train")
    batch = timing.random_batch(rows, length, size)
    features = {name: tf.placeholder(tf.int32, [None, None, 1, 1]) for name in batch}
    feed = {features[name]: ids[..., None, None] for name, ids in batch.items()}
    tf.train.get_or_create_global_step()
    _, losses = model(dict(features))
    update = model.optimize(sum(losses.values()))
    session = _session(None)
    return {
        "seconds": timing.median_seconds(lambda: session.run(update, feed), repeats),
        "weights": sum(one.shape.num_elements() for one in tf.trainable_variables()),
    }


def decode(
    batches: list[list[str]],
    vocabulary: str,
    max_input_size: int,
    extra_length: int,
    hparams_set: str,
    checkpoint: str | None,
) -> dict[str, Any]:
    import tensorflow as tf
    from tensor2tensor.data_generators.text_encoder import SubwordTextEncoder

    encoder = SubwordTextEncoder(vocabulary)
    inputs = tf.placeholder(tf.int32, [None, None])
    model = _model(hparams_set, encoder.vocab_size, "infer")
    features = {"inputs": inputs[:, :, None, None]}
    outputs = model.infer(features, extra_length, beam_size=4, alpha=0.6)["outputs"]
    session = _session(checkpoint)

    def translate(lines: list[str]) -> list[list[int]]:
        sources = [[*encoder.encode(line)[: max_input_size - 1], 1] for line in lines]
        rows = session.run(outputs, {inputs: sources}).tolist()
        return [row[: [*row, 1].index(1)] for row in rows]

    return timing.time_decoding(translate, batches)


def _model(hparams_set: str, size: int, mode: str) -> Any:
    from tensor2tensor.data_generators import problem_hparams
    from tensor2tensor.models import transformer

    hparams = getattr(transformer, hparams_set)()
    hparams.problem_hparams = problem_hparams.test_problem_hparams(size, size, hparams)
    return transformer.Transformer(hparams, mode, hparams.problem_hparams)


def _session(checkpoint: str | None) -> Any:
    """With the settings that its own commands use."""
    import tensorflow as tf
    from tensor2tensor.utils import trainer_lib

    session = tf.Session(config=trainer_lib.create_session_config())
    if checkpoint:
        tf.train.Saver().restore(session, checkpoint)
    else:
        session.run(tf.global_variables_initializer())
    return session


if __name__ == "__main__":
    timing.main(vocabulary, encode, step, decode)
