"""CNN/DailyMail, bAbI and the arithmetic corpus, from archives in their real layouts."""

import json
import tarfile
from pathlib import Path

import pytest

from t2t import registry
from t2t.data_generators.datasets import algorithmic_math_two_variables, babi_qa, cnn_dailymail
from t2t.data_generators.engine.manifest import Manifest
from t2t.data_generators.lengths import Sample
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.pipeline.examples import Split
from tests.data_generators import text_layouts

RECORDED = Path(__file__).parents[1] / "oracle/fixtures/text_tasks/expected.json"
DIGESTS = json.loads(RECORDED.read_text())["data_sets"]
NEWS, BABI, SUMS = "summarize_cnn_dailymail32k", "babi_qa_concat_task1_1k", text_layouts.PROBLEMS[0]


def digests(folders, name):
    return {split: text_layouts.digest(folders.ids(name, split)) for split in DIGESTS[name]}


@pytest.mark.parametrize("name", text_layouts.PROBLEMS)
def test_downloads_give_the_originals_examples(name, folders, site, monkeypatch):
    folder, url = site
    text_layouts.write_archives(folder)
    monkeypatch.setattr(cnn_dailymail, "STORIES_URL", url)
    monkeypatch.setattr(cnn_dailymail, "LISTS_URL", url)
    monkeypatch.setattr(babi_qa, "URL", url + "tasks_1-20_v1-2.tar.gz")
    sums = "mathematical_language_understanding_train.tar.gz"
    monkeypatch.setattr(algorithmic_math_two_variables, "URL", url + sums)
    folders.generate(name, processes=1)
    assert digests(folders, name) == DIGESTS[name]


def test_a_tmp_dir_that_the_original_unpacked_gives_them_too(folders):
    text_layouts.write_archives(folders.tmp)
    for archive in folders.tmp.glob("*gz"):
        with tarfile.open(archive) as tar:
            tar.extractall(folders.tmp, filter="data")
        archive.unlink()
    # It left this file, which repeats all the others.
    (folders.tmp / "tasks_1-20_v1-2/en/qa0_all-tasks_train.txt").write_text("1 Who?\tno\t1\n")
    for name in (NEWS, BABI):
        folders.generate(name, processes=1)
        assert digests(folders, name) == DIGESTS[name]
    assert Manifest.read(str(folders.data), NEWS).skipped == {
        "listed but not among the stories": 3,
        "without an article or highlights": 12,
    }
    highlights = (folders.tmp / "cnndm.test.target").read_text("utf-8").splitlines()
    assert highlights == ["NEW: point test0. Is there more?", "Café test1 closes..."]


def test_a_model_reads_the_question_and_the_story_as_a_user_writes_them(folders):
    text_layouts.write_archives(folders.tmp)
    folders.generate(BABI)
    problem, data = registry.problem(BABI), str(folders.data)
    hparams = registry.hparams("transformer_labels").replace(data_dir=data)
    task = Task.of(problem, hparams)
    assert task.modalities == {"inputs": "symbol", "targets": "class_label"}
    encoders = problem.get_feature_encoders()
    examples = list(Split(problem, task, hparams, data, "eval").examples("eval"))
    answers = {tuple(one["inputs"]): encoders["targets"].decode(one["targets"]) for one in examples}
    story, question = "Mary moved to the garden. John went back.", "Where is Mary?"
    for text in (f"{story} {question}", f"{question}\t{story}"):
        assert answers[*encoders["inputs"].encode(text), 1] == "garden"
    assert Sample.read(problem, task, data).inputs.max() == max(map(len, answers))


@pytest.mark.parametrize(
    ("name", "member", "text"),
    [
        (SUMS, "symbolic_math_train.txt", "x=1,y=2,x+y:3\nx=1,y=2\n"),
        (BABI, "tasks_1-20_v1-2/en/qa1_single-supporting-fact_train.txt", "1 It is.\nWho?\ta\t1\n"),
    ],
)
def test_a_damaged_line_is_named(name, member, text, folders):
    (folders.tmp / member).parent.mkdir(parents=True, exist_ok=True)
    (folders.tmp / member).write_text(text)
    with pytest.raises(UserError, match="txt, line 2: expected"):
        folders.generate(name)
