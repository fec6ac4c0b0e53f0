"""Sequence-level distillation (Kim and Rush, 2016): the teacher's outputs become the targets."""

import hashlib
import itertools
import os
from typing import Any

from t2t import loading, runtime
from t2t.checkpoints import store
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators import generation, text_files
from t2t.data_generators.engine.text_encoding import encode_samples
from t2t.data_generators.text2text import Samples, splits
from t2t.data_generators.translate import TranslateDistillProblem
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.engine import asks_to_sample
from t2t.io import files
from t2t.pipeline.examples import Split
from t2t.training.distillation.teacher import (
    check_direction,
    learned_other_data,
    open_teacher,
    texts_of,
)

LINES_PER_PART = 50_000  # What is held in memory, and the most that a killed command decodes again.
_FILES = ("inputs", "gold", "prediction")
_ORIGIN = "origin.json"  # The training shards that were decoded.


class TeacherOutputs(TranslateDistillProblem):
    """The parts that `decode_training_set` wrote, in the vocabularies of the student."""

    name = "teacher_outputs"

    def __init__(self, student: Experiment) -> None:
        super().__init__()
        self._encoders = student.encoders
        self._shards = len(student.problem.data_files(student.data_dir, "train"))

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=self._shards)

    def source_files(self, tmp_dir: str) -> list[str]:
        parts = [
            path.removesuffix("prediction") for path in files.list_dir(tmp_dir, "*.prediction")
        ]
        return [part + name for part in parts for name in _FILES]

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        paths = self.source_files(tmp_dir)
        parts = map(text_files.text2text_distill_iterator, paths[0::3], paths[1::3], paths[2::3])
        source, target = ((self._encoders[side], "") for side in ("inputs", "targets"))
        sides = {"inputs": source, "targets": target, "dist_targets": target}
        return encode_samples(itertools.chain.from_iterable(parts), sides)


def training_split(run: Experiment) -> Split:
    """Returns what a run trains on: its problem's data or, if it names them, its teacher's."""

    if folder := run.hparams.get("distill_data_dir"):
        if not files.is_dir(folder):
            raise UserError(
                f"The teacher's outputs in {folder} are gone. Make them again with t2t-distill "
                "--distill_sequences, or train on the problem's with --hparams=distill_data_dir="
            )
        origin = os.path.join(folder, _ORIGIN)
        if files.exists(origin) and files.read_json(origin) != _shard_sizes(run):
            raise UserError(
                f"The data in {run.data_dir} has changed since the teacher decoded it. Decode it "
                "again with t2t-distill --distill_sequences."
            )
        return Split(TeacherOutputs(run), run.task, run.hparams, folder, "train")
    return Split(run.problem, run.task, run.hparams, run.data_dir or "", "train")


def check_problem(student: Experiment) -> None:
    has_texts = student.encoders.keys() >= {"inputs", "targets"}
    if student.task.is_classification or not has_texts:
        raise UserError(
            f"--distill_sequences needs a problem from text to text, which {student.problem_name} "
            "is not."
        )
    if student.problem.weighted_corpora(student.data_dir or ""):
        raise UserError(
            "--distill_sequences would lose the weights of the corpora. Generate the data without "
            "--corpus_weights, or distill without --distill_sequences."
        )


def outputs_folder(
    student: Experiment, teacher_dir: str, options: HParams, engine: str | None
) -> str:
    """Another teacher, search or data set gets another folder."""
    _, chosen = open_teacher(teacher_dir, student)
    search = options if asks_to_sample(options) else options.replace(seed=0)
    origin = (
        store.weights_digest(chosen),
        search.to_json(sort_keys=True),
        engine or "tensorflow",
        [files.sha256(path) for path in student.problem.data_files(student.data_dir, "train")],
        [student.hparams.get(key) for key in ("max_input_seq_length", "max_target_seq_length")],
    )
    digest = hashlib.sha256(repr(origin).encode()).hexdigest()[:12]
    return files.absolute(os.path.join(student.folder, f"teacher_outputs-{digest}"))


def decode_training_set(
    student: Experiment, teacher_dir: str, options: HParams, engine: str | None, folder: str
) -> None:
    """Has the teacher decode the training inputs, into the data folder `folder`."""
    teacher, chosen = open_teacher(teacher_dir, student)
    texts = os.path.join(folder, "text")

    runtime.import_backend()
    from t2t.checkpoints.restore import restored_model

    if learned_other_data(teacher, student):
        check_direction(teacher, restored_model(teacher, chosen), student)
    split = Split(student.problem, student.task, student.hparams, student.data_dir or "", "train")
    model = loading.load_members([(teacher, chosen)], engine)
    examples, raw = split.unpacked_examples(), options.replace(flat_trees=True)
    for number in itertools.count():
        part = list(itertools.islice(examples, LINES_PER_PART))
        if not part:
            break
        paths = [os.path.join(texts, f"{number:05d}.{name}") for name in _FILES]
        if files.exists(paths[-1]):
            continue
        inputs, gold = (texts_of(student, side, part) for side in ("inputs", "targets"))
        predictions = [found[0].text for found in model.decode_texts(inputs, None, raw)]
        for path, lines in zip(paths, (inputs, gold, predictions), strict=True):
            files.write_text(path, "".join(one.replace("\n", " ") + "\n" for one in lines))
    generation.generate(TeacherOutputs(student), folder, texts)
    files.write_json(os.path.join(folder, _ORIGIN), _shard_sizes(student))


def _shard_sizes(run: Experiment) -> dict[str, int]:
    shards = run.problem.data_files(run.data_dir, "train")
    return {os.path.basename(path): files.size(path) for path in shards}
