"""Reads what tools/make_oracle_fixtures.py recorded."""

import json
from pathlib import Path

from keras import ops

from t2t import registry
from t2t.checkpoints import checkpoint, restore
from t2t.data_generators.task import Task

FIXTURES = Path(__file__).parent / "fixtures"


def names(kind):
    return sorted(folder.name for folder in (FIXTURES / kind).iterdir())


def expected(case):
    return json.loads((FIXTURES / case / "expected.json").read_text())


def fresh_model(case, changes=""):
    recorded = expected(case)
    hparams = registry.hparams("transformer_base").parse(recorded["hparams"]).parse(changes)
    return registry.model("transformer")(hparams, Task(**recorded["task"]))


def checkpoint_of(case, step=0):
    return checkpoint.at_path(str(FIXTURES / case / f"model.ckpt-{step}"))


def restored_model(case):
    model = fresh_model(case)
    restore.restore(model, checkpoint_of(case))
    return model


def features(batch):
    tensors = {name: ops.array(rows) for name, rows in batch.items()}
    if "targets_segmentation" in batch:
        tensors["targets_chained"] = ops.ones((len(batch["targets"]),), "bool")
    return tensors
