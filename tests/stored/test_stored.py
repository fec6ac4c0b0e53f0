"""What earlier versions stored still opens, and gives the answers that it gave then.

If one of these fails, mend the code or add a migration. Never rewrite an archive.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import tensorflow as tf

import t2t
from t2t.bin import eval, inspect, trainer
from t2t.metrics.corpus import TEXT_METRICS
from tests.stored.answers import ask

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def expected_of(archive):
    with tarfile.open(archive) as opened:
        return json.load(opened.extractfile("expected.json"))


EXPECTED = {archive: expected_of(archive) for archive in ARCHIVES}
each_archive = pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)


def marks_of(archive, *marks):
    """CI has time only for the models of one archive."""
    return marks if archive.name == "version_1.tar.xz" else [pytest.mark.slow, pytest.mark.full]


each_translator = pytest.mark.parametrize(
    "archive",
    [
        pytest.param(archive, marks=marks_of(archive), id=archive.name)
        for archive, expected in EXPECTED.items()
        if "translations" in expected
    ],
)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folders = {archive: tmp_path_factory.mktemp("stored") for archive in ARCHIVES}
    for archive, folder in folders.items():
        with tarfile.open(archive) as opened:
            opened.extractall(folder, filter="data")
    return folders


@each_archive
def test_data_folders_give_all_their_examples(archive, unpacked, capsys):
    manifests = sorted(unpacked[archive].glob("data/*/*.manifest.json"))
    assert manifests
    for path in manifests:
        flags = [f"--problem={path.name.partition('.')[0]}", f"--data_dir={path.parent}"]
        assert inspect.COMMAND.main([*flags, "--split=train"]) == 0
        count = json.loads(path.read_text())["examples"]["train"]
        assert len(capsys.readouterr().out.splitlines()) == count


@pytest.mark.parametrize(
    ("archive", "model"),
    [
        pytest.param(
            archive, model, marks=marks_of(archive, *[pytest.mark.slow] * (model != "transformer"))
        )
        for archive, expected in EXPECTED.items()
        for model in expected["scores"]
    ],
    ids=lambda value: Path(value).name,
)
def test_a_run_scores_as_it_did(archive, model, unpacked, capsys):
    run = unpacked[archive] / "runs" / model
    data = (
        unpacked[archive]
        / "data"
        / Path(json.loads((run / "run.json").read_text())["data_dir"]).name
    )
    assert eval.COMMAND.main([f"--output_dir={run}", f"--data_dir={data}"]) == 0
    found, expected = json.loads(capsys.readouterr().out), EXPECTED[archive]["scores"][model]
    # The scores of decoded text also depend on the defaults of search and of the metrics.
    expected = {name: value for name, value in expected.items() if name not in TEXT_METRICS}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(
    ("archive", "run"),
    [
        pytest.param(archive, run, marks=marks_of(archive))
        for archive, expected in EXPECTED.items()
        for run in expected.get("answers", ())
    ],
    ids=lambda value: Path(value).name,
)
def test_an_export_answers_as_it_did(archive, run, unpacked, monkeypatch):
    monkeypatch.chdir(unpacked[archive])
    expected = EXPECTED[archive]["answers"][run]
    found = ask(f"exports/{run}", *expected["question"])
    assert found == [
        one if isinstance(one, str) else pytest.approx(one, rel=1e-3, abs=1e-4)
        for one in expected["answer"]
    ]


@each_translator
@pytest.mark.parametrize("name", ["runs/transformer", "exports/saved_model", "exports/ctranslate2"])
def test_runs_and_exports_translate_as_they_did(archive, name, unpacked):
    expected = EXPECTED[archive]["translations"]
    assert t2t.load(unpacked[archive] / name).decode(list(expected)) == list(expected.values())


@each_translator
def test_the_saved_model_runs_without_t2t(archive, unpacked):
    expected, [version] = EXPECTED[archive]["translations"], unpacked[archive].glob("exports/s*/*")
    found = tf.saved_model.load(str(version)).signatures["text"](tf.constant(list(expected)))
    assert [one.decode() for one in found["outputs"].numpy()] == list(expected.values())


@pytest.mark.slow
@each_translator
def test_a_run_resumes(archive, unpacked, tmp_path, capsys):
    run = shutil.copytree(unpacked[archive] / "runs/transformer", tmp_path / "run")
    before = EXPECTED[archive]["scores"]["transformer"]
    flags = [f"--output_dir={run}", f"--data_dir={unpacked[archive] / 'data/parallel_text'}"]
    assert trainer.COMMAND.main([*flags, f"--train_steps={before['step'] + 1}"]) == 0
    after = json.loads(capsys.readouterr().out)
    assert after["step"] == before["step"] + 1
    assert after["loss"] == pytest.approx(before["loss"], rel=0.1)
