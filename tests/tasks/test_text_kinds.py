"""A regressor, a scorer and a MultiProblem learn, and answer alike in each way of asking them."""

from pathlib import Path

import numpy as np
import pytest

import t2t
from t2t import registry
from t2t.bin import decoder
from t2t.compat.usr_dir import import_usr_dir
from t2t.data_generators import generation, text_problems
from t2t.errors import UserError
from t2t.io import example
from t2t.serving.client.codec import codec_for
from t2t.serving.server import loading
from t2t.serving.server.options import Options

USR_DIR = Path(__file__).parents[1] / "oracle/toy_problems"
HPARAMS = (
    "hidden_size=32,filter_size=32,num_heads=2,num_hidden_layers=1,batch_size=256,"
    "learning_rate_constant=0.02,learning_rate_warmup_steps=20,layer_prepostprocess_dropout=0.0,"
    "symbol_dropout=0.0,attention_dropout=0.0,relu_dropout=0.0,label_smoothing=0.0"
)
TRAINING = {
    "hparams_set": "transformer_multi30k",
    "random_seed": 1,
    "xla_compile": False,
}


def decoded(folder, tmp_path, lines, *flags):
    (tmp_path / "in").write_text("".join(line + "\n" for line in lines))
    files = [f"--decode_from_file={tmp_path / 'in'}", f"--decode_to_file={tmp_path / 'out'}"]
    assert decoder.COMMAND.main([f"--output_dir={folder}", *files, *flags]) == 0
    return (tmp_path / "out").read_text().splitlines()


def served(export, signature, strings):
    servable = loading.load(str(export), Options(str(export)))
    parts = servable.split(signature, {"input": np.array(strings, object)})
    rows = servable.run([one for part in parts for one in part.instances])
    servable.close()
    return servable.join(signature, parts, rows)


def served_texts(export, texts):
    return [one.decode() for one in served(export, "text", [*map(str.encode, texts)])["outputs"]]


@pytest.fixture(scope="module")
def regressor(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("regressor"), np.random.default_rng(0)
    texts = [" ".join(random.choice(["up", "down", "flat"], 6)) for _ in range(300)]
    rows = "".join(f"{one},{one.count('up') - one.count('down')}\n" for one in texts)
    (folder / "moves.csv").write_text("text,score\n" + rows)
    names = {"problem": "scored_text", "data_dir": folder / "data"}
    t2t.datagen(**names, source=folder / "moves.csv")
    scores = t2t.train(
        **names, **TRAINING, output_dir=folder / "run", hparams=HPARAMS, train_steps=150
    )
    return folder / "run", scores


MOVES = ["up up up down flat up", "", "down down flat flat up down"]


@pytest.mark.slow
def test_the_regressor_learns(regressor, tmp_path):
    run, scores = regressor
    assert scores["rmse"] < 0.3 and scores["pearson"] > 0.98 and scores["r_squared"] > 0.95
    assert scores["rmse"] == pytest.approx(scores["loss"] ** 0.5, rel=1e-4)
    model = t2t.load(run)
    np.testing.assert_allclose(model.predict(MOVES), [[3], [np.nan], [-2]], atol=0.5)
    assert decoded(run, tmp_path, MOVES) == model.decode(MOVES)
    with pytest.raises(UserError, match="predicts numbers"):
        model.score(["up"], ["1"])


@pytest.mark.full
def test_the_regressors_export_is_served_and_queried(regressor, tmp_path):
    export = t2t.export(output_dir=regressor[0], export_dir=tmp_path)
    expected, codec = t2t.load(export).predict(MOVES)[:, 0], codec_for(export)
    found = [float(one or "nan") for one in served_texts(export, MOVES)]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    [values] = served(export, "serving_default", [codec.encode(MOVES[0]).SerializeToString()])[
        "outputs"
    ]
    assert float(codec.decode(values)) == pytest.approx(expected[0], abs=1e-4)
    assert codec.decode(np.float32([1.0])) == "1"  # As an id, it would be the EOS.


@pytest.mark.parametrize("cell", ["1,5", "12%", "inf", "good"])
def test_a_score_that_is_no_number_is_named(cell, tmp_path):
    rows = "".join(f"text {n}\t{n / 2}\n" for n in range(20))
    (tmp_path / "a.tsv").write_text(f"text\tscore\n{rows}last\t{cell}\n")
    with pytest.raises(UserError, match=r"line 22: .* is not a number"):
        t2t.datagen(problem="scored_text", data_dir=tmp_path / "data", source=tmp_path / "a.tsv")


@pytest.mark.parametrize("targets", [[1, 2], ["1"], [np.nan], [1e39], []])
def test_a_regression_refuses_targets_that_are_not_its_numbers(targets, tmp_path):
    class Scores(text_problems.Text2RealProblem):
        name, vocab_type, is_generate_per_split = "scores", "character", False

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return [{"inputs": "a", "targets": [3]}, {"inputs": "b", "targets": targets}]

    with pytest.raises(UserError, match="Sample 2 of scores"):
        generation.generate(Scores(), str(tmp_path), str(tmp_path))


@pytest.fixture
def toy_problems(forget_usr_dirs, tmp_path):
    import_usr_dir(USR_DIR)
    generation.generate(
        registry.problem("toy_tasks"), str(tmp_path / "data"), str(tmp_path), processes=1
    )
    return {"data_dir": tmp_path / "data", "output_dir": tmp_path / "run", **TRAINING}


PAIRS = ["cat red\tcat cat", "", "cat red\tred red"]


@pytest.mark.full
def test_the_scorer_learns_and_is_a_transformer(toy_problems, tmp_path, capsys):
    names = {"problem": "toy_first_word", "model": "transformer_scorer", "hparams": HPARAMS}
    t2t.train(**toy_problems, **names, train_steps=100, schedule="train")
    run = toy_problems["output_dir"]
    right, blank, wrong = decoded(run, tmp_path, PAIRS)
    assert float(right) > -1 > float(wrong) + 1 and not blank
    plain = t2t.load(run, model="transformer")
    assert plain.score(["cat red"], ["cat cat"]) == pytest.approx([float(right)], abs=1e-4)
    capsys.readouterr()
    assert decoder.COMMAND.main([f"--output_dir={run}", f"--data_dir={tmp_path / 'data'}"]) == 0
    source, score, target = capsys.readouterr().out.splitlines()[0].split("\t")
    assert plain.score([source], [target]) == pytest.approx([float(score)], abs=1e-4)
    with pytest.raises(UserError, match="Line 2 must be an input, one tab"):
        t2t.load(run).decode([PAIRS[0], "cat red"])


@pytest.mark.full
def test_a_transformer_is_exported_and_served_as_a_scorer(toy_problems):
    names = {"problem": "toy_first_word", "model": "transformer", "schedule": "train"}
    hparams = f"{HPARAMS},prepend_mode=prepend_inputs_masked_attention"
    t2t.train(**toy_problems, **names, hparams=hparams, train_steps=1)
    export = t2t.export(output_dir=toy_problems["output_dir"], model="transformer_scorer")
    model, texts = t2t.load(export), [*PAIRS, "dog\tblue bird red"]
    expected = [float(one or "nan") for one in model.decode(texts)]
    found = [float(one or "nan") for one in served_texts(export, texts)]
    np.testing.assert_allclose(found, expected, atol=2e-4)
    encode = model.encoding.encoder("targets").encode
    ids = {"inputs": [*encode("cat red"), 1], "targets": [*encode("cat cat"), 1]}
    response = served(export, "serving_default", [example.serialize(ids)])
    assert response["outputs"].tolist() == [ids["targets"]]
    assert response["scores"] == pytest.approx(expected[:1], abs=2e-4)


TEXTS = ["dog red", "", "cat "]
ANSWERS = {1: ["dog dog", "", "cat cat"], 2: ["canine", "", "other"]}


def train_tasks(toy_problems, changes=""):
    names = {"problem": "toy_tasks", "model": "transformer", "train_steps": 500}
    hparams = f"{HPARAMS},multiproblem_schedule_threshold=0.8{changes}"
    return t2t.train(**toy_problems, **names, hparams=hparams)


@pytest.mark.slow
def test_a_multi_problem_learns_each_task(toy_problems, tmp_path, capsys):
    scores, run = train_tasks(toy_problems), toy_problems["output_dir"]
    assert scores["toy_first_word/accuracy"] > 0.85 and scores["toy_has_dog/accuracy"] > 0.9
    model = t2t.load(run)
    task_id = model.encoding.encoder("targets").vocab_size + 1  # As Tensor2Tensor numbered them.
    flag = f"--decode_hparams=multiproblem_task_id={task_id},beam_size=1"
    assert decoded(run, tmp_path, TEXTS, flag) == ANSWERS[1]
    assert model.decode(TEXTS, multiproblem_task_id=2) == ANSWERS[2]
    dog, other = model.score(["dog"] * 2, ["canine", "other"], multiproblem_task_id=2)
    [[best, _]] = model.nbest(["dog"], multiproblem_task_id=2)
    assert best.score == pytest.approx(1 / (1 + np.exp(other - dog)), abs=1e-4)
    with pytest.raises(UserError, match=f"1 or {task_id}: toy_first_word"):
        model.decode(TEXTS, multiproblem_task_id=3)

    capsys.readouterr()
    flags = [f"--data_dir={tmp_path / 'data'}", "--decode_hparams=multiproblem_task_id=2"]
    assert decoder.COMMAND.main([f"--output_dir={run}", *flags]) == 0
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert np.mean([found == wanted for _, found, wanted in rows]) > 0.9 and len(rows) == 24


@pytest.mark.full
def test_the_tasks_of_a_reweighted_multi_problem_are_exported_and_served(toy_problems):
    train_tasks(toy_problems, ",multiproblem_reweight_label_loss=True")
    run = toy_problems["output_dir"]
    for task, expected in ANSWERS.items():
        options = f"multiproblem_task_id={task},beam_size=1"
        export = t2t.export(output_dir=run, decode_hparams=options)
        assert served_texts(export, TEXTS) == t2t.load(export).decode(TEXTS) == expected
