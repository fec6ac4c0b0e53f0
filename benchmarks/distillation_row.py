"""A small Multi30k student: trained alone, on a teacher's probabilities, and on its outputs."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from benchmarks.bench import Bench, bleu
from benchmarks.report import Result

_STUDENT = "hidden_size=64,filter_size=256,layer_prepostprocess_dropout=0.1"
_STEPS, _TEACHER_STEPS = 600, 3000


def distillation(bench: Bench) -> Iterator[Result]:
    """Test sacreBLEU of a distilled student, beside the same student trained alone.

    The teacher is the original's trained model. Where that is absent, and with --quick, it is
    trained here.
    """
    reference = bench.shared / "reference"
    teacher = reference / "trained"
    data: dict[str, Any] = {
        "problem": "captions_ende",
        "data_dir": reference / "data/captions",
        "t2t_usr_dir": reference / "usr_dir",
    }
    training = {"model": "transformer", "hparams_set": "transformer_multi30k", "random_seed": 1}
    training |= {"schedule": "train", "xla_compile": not bench.quick}
    if bench.quick or not teacher.is_dir():
        teacher = bench.work / "teacher"
        data = {"problem": "translate_ende_multi30k", "data_dir": bench.work / "data"}
        bench.command("t2t", "t2t-datagen", **data, tmp_dir=bench.captions_folder())
        steps = 1 if bench.quick else _TEACHER_STEPS
        bench.command(
            "t2t", "t2t-trainer", **data, **training, output_dir=teacher, train_steps=steps
        )
    teacher_bleu = _test_bleu(bench, output_dir=teacher, **data)

    steps = 1 if bench.quick else _STEPS
    training |= data | {"hparams": _STUDENT, "train_steps": steps}
    taught = {"teacher_dir": teacher, "skip_teacher_training": True}
    sides: dict[str, dict[str, Any]] = {
        "alone": {},
        "on the teacher's probabilities": taught,
        "on the teacher's translations": taught
        | {"distill_sequences": True, "engine": "ctranslate2"},
    }
    for number, (side, flags) in enumerate(sides.items()):
        student = bench.work / f"student-{number}"
        command, folder = ("t2t-distill", "student_dir") if flags else ("t2t-trainer", "output_dir")
        measure = bench.command("t2t", command, **training, **flags, **{folder: student})
        score = _test_bleu(bench, output_dir=student)
        measure = dataclasses.replace(measure, details={"bleu": score, "teacher": teacher_bleu})
        note = f"Test sacreBLEU {score:.1f}; the teacher has {teacher_bleu:.1f}"
        yield Result(f"A Multi30k student, {steps} steps", f"t2t, {side}", measure, "", note)


def _test_bleu(bench: Bench, **flags: object) -> float:
    sources = bench.captions("test_2016_flickr.en")[: 4 if bench.quick else None]
    outputs = bench.decode(sources, **flags, engine="ctranslate2")
    return bleu(outputs, bench.captions("test_2016_flickr.de"))
