"""Sequence-level distillation (Kim and Rush, 2016): the teacher's outputs become the targets."""

import hashlib
import itertools
import os
from typing import TYPE_CHECKING, Any

from t2t import runtime
from t2t.checkpoints import store
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators import generation, text_files
from t2t.data_generators.text2text import Samples, splits
from t2t.data_generators.text_encoding import encode_samples
from t2t.data_generators.translate import TranslateDistillProblem
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import loading
from t2t.io import files
from t2t.text.text_encoder import EOS_ID, PAD_ID, strip_ids
from t2t.training.distillation.teacher import open_teacher

if TYPE_CHECKING:
    from t2t.pipeline.examples import Split

LINES_A_PART = 50_000  # What is held in memory, and the most that a killed command decodes again.
_FILES = ("inputs", "gold", "prediction")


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


def training_split(run: Experiment) -> "Split":
    """Returns what a run trains on: its problem's data or, if it names them, its teacher's."""
    from t2t.pipeline.examples import Split

    if folder := run.hparams.get("distill_data_dir"):
        if not files.is_dir(folder):
            raise UserError(
                f"The teacher's outputs in {folder} are gone. Make them again with t2t-distill "
                "--distill_sequences, or train on the problem's with --hparams=distill_data_dir="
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


def decode_training_set(
    student: Experiment, teacher_dir: str, options: HParams, engine: str | None
) -> str:
    """Has the teacher decode the training inputs, and returns the data folder of the result."""
    teacher, chosen = open_teacher(teacher_dir, student)
    shards = student.problem.data_files(student.data_dir, "train")
    # Another teacher, search or data set gets another folder.
    origin = (
        store.weights_digest(chosen),
        options.replace(seed=0).to_json(sort_keys=True),
        [(os.path.basename(path), files.size(path)) for path in shards],
    )
    mark = hashlib.sha256(repr(origin).encode()).hexdigest()[:12]
    folder = os.path.join(student.folder, f"teacher_outputs-{mark}")
    texts = os.path.join(folder, "text")

    runtime.import_tensorflow()
    from t2t.pipeline.examples import Split

    split = Split(student.problem, student.task, student.hparams, student.data_dir or "", "train")
    model = loading.load_members([(teacher, chosen)], engine)
    examples = split.unpacked_examples()
    for number in itertools.count():
        part = list(itertools.islice(examples, LINES_A_PART))
        if not part:
            break
        paths = [os.path.join(texts, f"{number:05d}.{name}") for name in _FILES]
        if files.exists(paths[-1]):
            continue
        inputs, gold = (_texts(student, side, part) for side in ("inputs", "targets"))
        predictions = [found[0].text for found in model.decode_texts(inputs, None, options)]
        for path, lines in zip(paths, (inputs, gold, predictions), strict=True):
            files.write_text(path, "".join(one.replace("\n", " ") + "\n" for one in lines))
    generation.generate(TeacherOutputs(student), folder, texts)
    return folder


def _texts(student: Experiment, side: str, examples: list[dict[str, Any]]) -> list[str]:
    """The teacher is given text, so it may have another vocabulary."""
    decode = student.encoders[side].decode
    return [decode(strip_ids(one[side].tolist(), [EOS_ID, PAD_ID])) for one in examples]
