"""t2t's side, and CTranslate2's without t2t around it."""

import os
from typing import Any

import timing

import t2t
from t2t import runtime
from t2t.tensors import Spec
from t2t.text.subword_encoder import SubwordTextEncoder


def vocabulary(text: str, size: int, target: str) -> dict[str, Any]:
    def build() -> None:
        lines = timing.read_lines(text)
        SubwordTextEncoder.build_from_generator(lines, size, 200).store_to_file(target)

    return {"seconds": timing.timed(build)[0]}


def encode(text: str, vocabulary: str, in_batch: bool) -> dict[str, Any]:
    def work(lines: list[str]) -> list[list[int]]:
        encoder = SubwordTextEncoder(vocabulary)
        return encoder.encode_batch(lines) if in_batch else list(map(encoder.encode, lines))

    seconds, ids = timing.timed(work, timing.read_lines(text))
    return {"seconds": seconds, "ids": timing.digest(ids)}


def step(
    rows: int, length: int, size: int, repeats: int, backend: str, use_xla: bool
) -> dict[str, Any]:
    runtime.choose_backend(backend)
    runtime.import_backend()
    from t2t.training.optimizers import build_optimizer
    from t2t.training.train_step import TrainStep

    model = random_experiment("", "transformer_small", size, {}).build_model()
    batch = timing.random_batch(rows, length, size)
    spec = {name: Spec(ids.shape, ids.dtype.name) for name, ids in batch.items()}
    train_step = TrainStep(model, build_optimizer(model.hparams), spec, use_xla=use_xla)
    seconds = timing.median_seconds(lambda: train_step([batch], 0, 1e-4), repeats)
    weights = sum(one.numpy().size for one in model.trainable_weights)
    return {"seconds": seconds, "weights": weights}


def random_run(output_dir: str, vocabulary: str, hparams_set: str) -> dict[str, Any]:
    runtime.prepare_process()
    from t2t.checkpoints import store
    from t2t.checkpoints.checkpoint import Snapshot
    from t2t.models.weights import named_weights

    encoder = SubwordTextEncoder(vocabulary)
    encoders = {"inputs": encoder, "targets": encoder}
    experiment = random_experiment(output_dir, hparams_set, encoder.vocab_size, encoders)
    experiment.save()
    seconds, model = timing.timed(experiment.build_model)
    values = {name: one.numpy() for name, one in named_weights(model).items()}
    store.write(output_dir, Snapshot(0, values))
    return {"seconds": seconds}


def decode(
    batches: list[list[str]],
    vocabulary: str,
    output_dir: str,
    data_dir: str | None = None,
    t2t_usr_dir: str | None = None,
    **limits: int,
) -> dict[str, Any]:
    from t2t.compat.usr_dir import import_usr_dir

    import_usr_dir(t2t_usr_dir)
    model = t2t.load(output_dir, data_dir=data_dir)

    def translate(lines: list[str]) -> list[list[str]]:
        outputs = model.decode(lines, beam_size=4, identity_output=True, **limits)
        return [[id_ for id_ in ids.split() if id_ != "1"] for ids in outputs]

    return timing.time_decoding(translate, batches)


def bare_ctranslate2(
    batches: list[list[str]], vocabulary: str, export: str, max_input_size: int, extra_length: int
) -> dict[str, Any]:
    """Runs one batch at a time on all cores, which is CTranslate2's default."""
    import ctranslate2

    folder = os.path.join(export, "ctranslate2")
    translator = ctranslate2.Translator(folder, intra_threads=runtime.cores())
    encoder = SubwordTextEncoder(vocabulary)

    def tokens(line: str) -> list[str]:
        return [*map(str, encoder.encode(line)[: max_input_size - 1]), "1"]

    def translate(sources: list[list[str]]) -> list[list[str]]:
        limit = max(map(len, sources)) + extra_length
        results = translator.translate_batch(sources, beam_size=4, max_decoding_length=limit)
        return [result.hypotheses[0] for result in results]

    return timing.time_decoding(translate, [list(map(tokens, batch)) for batch in batches])


def random_experiment(
    folder: str, hparams_set: str, size: int, encoders: dict[str, Any], overrides: str = ""
) -> Any:
    from t2t import settings
    from t2t.checkpoints.experiment import Experiment
    from t2t.data_generators.modality_type import ModalityType
    from t2t.data_generators.task import Task

    features = ("inputs", "targets")
    task = Task(dict.fromkeys(features, ModalityType.SYMBOL), dict.fromkeys(features, size))
    hparams = settings.build_hparams(hparams_set, overrides)
    return Experiment(folder, "random", "transformer", hparams_set, hparams, None, task, encoders)


if __name__ == "__main__":
    timing.main(vocabulary, encode, step, random_run, decode, bare_ctranslate2)
