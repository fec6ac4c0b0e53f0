"""The scorer, the regressor and MultiProblem, against tools/make_text_task_fixtures.py."""

from pathlib import Path

import numpy as np
import pytest

import t2t
from t2t import registry
from t2t.checkpoints import checkpoint, restore
from t2t.compat.usr_dir import import_usr_dir
from t2t.data_generators import generation
from t2t.data_generators.task import Task
from t2t.pipeline.examples import Split
from tests.data_generators.text_layouts import digest
from tests.oracle import recorded

FOLDER = recorded.FIXTURES / "text_tasks"
EXPECTED = recorded.expected("text_tasks")
USR_DIR = Path(__file__).with_name("toy_problems")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("toy_problems")


@pytest.fixture
def data(folder, forget_usr_dirs):
    import_usr_dir(USR_DIR)
    if not any(folder.iterdir()):
        for name in ("toy_tasks", "toy_dog_share", "toy_pet_shares"):
            generation.generate(registry.problem(name), str(folder), str(folder), processes=1)
    return str(folder)


def names(model, problem, data):
    return {
        "model": model,
        "problem": problem,
        "data_dir": data,
        "hparams_set": "transformer_base",
        "hparams": EXPECTED["hparams"],
        "checkpoint_path": str(FOLDER / problem / "model.ckpt-0"),
    }


def dev_split(name, data, changes=""):
    hparams = registry.hparams("transformer_base").parse(EXPECTED["hparams"]).parse(changes)
    problem = registry.problem(name)
    hparams.data_dir = data
    return Split(problem, Task.of(problem, hparams), hparams, data, "eval")


def dev_digest(split):
    sides = split.task.modalities
    return digest({side: one[side].tolist() for side in sides} for one in split.examples("eval"))


@pytest.mark.parametrize("problem", EXPECTED["regressors"])
def test_the_regressor_gives_the_originals_numbers(problem, data):
    expected = EXPECTED["regressors"][problem]
    assert dev_digest(dev_split(problem, data)) == expected["examples"]
    flags = names("transformer_regressor", problem, data)
    model = t2t.load(FOLDER / problem, **flags)
    texts = [model.encoding.encoder("inputs").decode(ids[:-1]) for ids in expected["inputs"]]
    assert len(set(map(len, expected["inputs"]))) > 1  # So padding must not count.
    found = model.predict(texts)
    assert found.shape == (len(texts), registry.problem(problem).ntasks)
    assert np.abs(found - np.array(expected["alone"])[:, None]).max() < 1e-4

    scores = t2t.evaluate(output_dir=FOLDER / problem, **flags)
    for name in ("loss", f"metrics-{problem}/targets/rmse"):
        assert scores[name.split("/")[-1]] == pytest.approx(expected["metrics"][name], abs=1e-4)
    if pearson := expected["metrics"].get(f"metrics-{problem}/targets/pearson"):
        assert scores["pearson"] == pytest.approx(pearson, abs=1e-4)


@pytest.mark.parametrize("problem", EXPECTED["scorers"])
def test_the_scorer_gives_the_originals_numbers(problem, data):
    model = t2t.load(FOLDER / problem, **names("transformer_scorer", problem, data))
    decode, cases = model.encoding.encoder("targets").decode, EXPECTED["scorers"][problem]
    sides = sorted(model.experiment.task.modalities)
    texts = ["\t".join(decode(case[side][:-1]) for side in sides) for case in cases]
    found = [best.score for [best] in model.nbest(texts)]
    assert found == pytest.approx([case["score"] for case in cases], abs=1e-4)


@pytest.mark.parametrize("changes", EXPECTED["toy_tasks"]["examples"])
def test_a_multi_problem_gives_the_originals_examples(changes, data):
    found = dev_digest(dev_split("toy_tasks", data, changes))
    assert found == EXPECTED["toy_tasks"]["examples"][changes]


@pytest.mark.parametrize("changes", EXPECTED["toy_tasks"]["losses"])
def test_a_multi_problem_has_the_originals_training_loss(changes, data):
    split = dev_split("toy_tasks", data, changes.lstrip(","))
    model = registry.model("transformer")(split.hparams, split.task)
    restore.restore(model, checkpoint.at_path(str(FOLDER / "toy_tasks/model.ckpt-0")))
    rows = EXPECTED["toy_tasks"]["batch"]["targets"]
    output = model(recorded.features({"targets": [*rows, [0] * len(rows[0])]}), training=True)
    loss = float(output.losses["targets"]) / float(np.sum(output.weights))
    assert loss == pytest.approx(EXPECTED["toy_tasks"]["losses"][changes], abs=1e-4)


def test_a_multi_problem_has_the_originals_metrics_for_each_task(data):
    flags = names("transformer", "toy_tasks", data)
    scores = t2t.evaluate(output_dir=FOLDER / "toy_tasks", **flags)
    expected = {
        name.removeprefix("metrics-").replace("/targets", ""): value
        for name, value in EXPECTED["toy_tasks"]["metrics"].items()
        if name != "loss"
    }
    assert len(expected) == 6
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)
