"""What t2t-datagen keeps apart from the dev set, and how it treats labels."""

import json
import unicodedata
from pathlib import Path

import pytest

import t2t
from t2t.bin import eval as evaluate
from t2t.bin import trainer
from tests.bin.test_own_files import (  # noqa: F401
    LABELED,
    Datagen,
    in_scratch_folder,
    table,
)


def numbered(start, end):
    return [(f"sentence {n}", f"Satz {n}") for n in range(start, end)]


def pairs_table(rows):
    return table([("en", "de"), *rows])


@pytest.fixture
def pairs(capsys):
    return Datagen("parallel_text", capsys)


@pytest.fixture
def labeled(capsys):
    return Datagen("labeled_text", capsys)


def test_pairs_with_a_side_of_the_dev_set_are_not_trained_on(pairs):
    dev = [*numbered(0, 3), ("café au lait", "Milchkaffee")]
    near = [
        ("sentence 1", "Der Satz 1"),
        ("phrase 2", "Satz 2"),
        (unicodedata.normalize("NFD", "café  au lait"), "Kaffee"),
    ]
    log = pairs(pairs=pairs_table([*numbered(0, 30), *near]), dev_pairs=pairs_table(dev))
    assert pairs.examples("train") == sorted(numbered(3, 30))
    assert pairs.examples("dev") == sorted(dev)
    assert "Skipped 6 also in the dev set" in log


def test_a_side_of_few_distinct_texts_leaves_out_no_other_pair(pairs):
    rows = [(f"Is {n} odd?", ["no", "yes"][n % 2]) for n in range(10, 40)]
    pairs(pairs=pairs_table(rows), dev_pairs=pairs_table(rows[:2]))
    assert pairs.examples("train") == rows[2:]


def test_dev_texts_and_lines_are_not_trained_on(labeled, capsys):
    labeled(source=table(LABELED), dev_source=f'text,label\n"{LABELED[0][0]}",böse\n')
    assert labeled.examples("train") == LABELED[1:]
    plain = Datagen("plain_text", capsys)
    assert "2 also in the dev set" in plain(source="a\nb\na\nc\n", dev_source="a\nd\n")
    assert plain.examples("train") == [("b",), ("c",)]
    assert "none is left" in plain("--source=source", "--dev_source=source", status=2)


def test_eval_pairs_in_the_tmp_folder_are_not_trained_on(capsys):
    Path("tmp").mkdir()
    for part, rows in {"train": numbered(0, 5), "eval": numbered(3, 6)}.items():
        for side, texts in zip(("inputs", "targets"), zip(*rows, strict=True), strict=True):
            Path(f"tmp/{side}.{part}.txt").write_text("\n".join(texts))
    fixed_names = Datagen("text2text_tmpdir", capsys)
    assert "2 also in the dev set" in fixed_names()
    assert fixed_names.examples("train") == numbered(0, 3)


def test_no_held_out_target_is_trained_on(pairs):
    rows = [*numbered(0, 400), *((f"phrase {n}", f"Satz {n}") for n in range(100))]
    pairs(pairs=pairs_table(rows))
    train, dev = (pairs.examples(split) for split in ("train", "dev"))
    assert (len(dev), sorted(train + dev)) == (25, sorted(rows))
    assert not {target for _, target in dev} & {target for _, target in train}


def test_added_pairs_move_no_training_pair_to_the_dev_set(pairs):
    trained, dev_sets = set(), []
    for count in (200, 230, 300, 900):
        log = pairs(pairs=pairs_table(numbered(0, count)))
        dev_sets.append(set(pairs.examples("dev")))
        assert not dev_sets[-1] & trained
        trained.update(pairs.examples("train"))
    assert dev_sets[0] == dev_sets[1] == dev_sets[2] < dev_sets[3]
    assert len(dev_sets[3]) == 45
    assert "--warm_start_from" in log


def test_other_data_in_the_same_folder_gets_a_whole_dev_set(pairs):
    pairs(pairs=pairs_table(numbered(0, 400)))
    pairs(pairs=pairs_table(numbered(1000, 1100)))
    assert len(pairs.examples("dev")) == 5


def test_labels_that_look_alike_are_one_class(labeled):
    rows = [*LABELED, ("Loud.", "GUT"), ("Ended.", "böse.")]
    log = labeled(source=table(rows), dev_source="text,label\nOne.,Gut\n")
    assert Path("data/vocab.labeled_text.labels").read_text() == "böse\ngut\n"
    assert {("Loud.", "gut"), ("Ended.", "böse"), ("One.", "gut")} < set(labeled.examples())
    assert "'gut' (20), 'GUT' (1)" in log


def test_letters_as_labels_are_kept_apart_once_listed(labeled):
    rows = [(text, "aA"[number % 2]) for number, (text, _) in enumerate(LABELED)]
    assert "list all labels in" in labeled(source=table([("text", "label"), *rows]), status=2)
    Path("data/vocab.labeled_text.labels").write_text("a\nA\n")
    labeled("--source=source")
    assert labeled.examples() == rows


@pytest.mark.slow
def test_dev_labels_that_training_lacks_count_as_wrong(labeled, capsys):
    # One text with each known label, so that any model gets exactly one row right.
    dev = [("Same.", "gut"), ("Same.", "böse"), ("New.", "mäßig"), ("Moved.", "selten")]
    labeled(source=table([*LABELED, dev[-1]]), dev_source=table([("text", "label"), *dev]))
    flags = ["--problem=labeled_text", "--data_dir=data", "--output_dir=run", "--noxla_compile"]
    small = "--hparams=hidden_size=8,filter_size=8,num_heads=1,num_hidden_layers=1,batch_size=64"
    assert trainer.COMMAND.main([*flags, small, "--train_steps=2"]) == 0
    assert json.loads(Path("run/best.json").read_text())["value"] == pytest.approx(0.25)
    capsys.readouterr()
    assert evaluate.COMMAND.main(["--output_dir=run"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == pytest.approx(0.25)
    assert t2t.load("run").experiment.encoders["targets"].vocab_size == 2
