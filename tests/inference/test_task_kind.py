import subprocess
import sys

import pytest

import t2t.tasks
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.task import Task
from t2t.hparams import HParams
from t2t.inference import task_kind

FRAMES = {"inputs": (8, 8, 3), "targets": (8, 8, 3)}


def run_of(model, modalities, shapes=None):
    task = Task(modalities, dict.fromkeys(modalities, 4), shapes=shapes or {})
    return Experiment("", "toy", model, None, HParams(), None, task, {})


@pytest.mark.parametrize(
    ("model", "modalities", "shapes", "folder"),
    [
        ("transformer", {"inputs": "symbol", "targets": "symbol"}, {}, "text"),
        ("transformer", {"targets": "symbol"}, {}, "text"),
        ("transformer", {"inputs": "symbol", "targets": "class_label"}, {}, "classification"),
        ("bert", {"inputs": "symbol", "targets": "class_label"}, {}, "classification"),
        ("bert", {"targets": "symbol"}, {}, "masks"),
        ("bert", {"inputs": "symbol", "targets": "span"}, {}, "spans"),
        ("mine", {"inputs": "image", "targets": "class_label"}, {"inputs": (8, 8, 3)}, "images"),
        ("glow", {"targets": "image"}, {"targets": (8, 8, 3)}, "images"),
        ("glow", {"inputs": "video", "targets": "video"}, FRAMES, "video"),
    ],
)
def test_the_features_or_the_family_choose_the_kind(model, modalities, shapes, folder):
    kind = task_kind.of(run_of(model, modalities, shapes))
    assert kind is sys.modules[f"t2t.tasks.{folder}"].KIND


def test_a_new_kind_needs_only_its_folder(tmp_path, monkeypatch):
    (tmp_path / "sounds").mkdir()
    (tmp_path / "sounds" / "__init__.py").write_text(
        "from t2t.inference.task_kind import TaskKind\n"
        "hears = lambda run: 'audio' in run.task.modalities.values()\n"
        "KIND = TaskKind(print, print, print, print, matches=hears)\n"
    )
    monkeypatch.setattr(t2t.tasks, "__path__", [*t2t.tasks.__path__, str(tmp_path)])
    run = run_of("transformer", {"inputs": "audio", "targets": "symbol"}, {"inputs": (100, 80)})
    assert task_kind.of(run) is sys.modules.pop("t2t.tasks.sounds").KIND


def test_finding_a_kind_imports_no_framework():
    folders = "classification, images, masks, spans, speech, text, video"
    code = f"import sys; from t2t.tasks import {folders}; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
