"""The default lengths of training follow the data."""

import json
import random

import pytest

import t2t
from t2t.bin import datagen, trainer
from t2t.checkpoints import experiment
from t2t.checkpoints.run_folder import Names
from t2t.errors import UserError

WORDS = "red green blue dog cat bird runs sits sings over".split()


def words(count, seed, choice=WORDS):
    return " ".join(random.Random(seed).choices(choice, k=count))


def generate(folder, problem, rows):
    table = folder / "table.jsonl"
    keys = ("text", "label") if problem == "labeled_text" else ("source", "target")
    table.write_text("".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in rows))
    flag = "--source" if problem == "labeled_text" else "--pairs"
    flags = [f"--problem={problem}", f"--data_dir={folder / 'data'}", f"{flag}={table}"]
    assert datagen.COMMAND.main(flags) == 0


def start(folder, problem="parallel_text", hparams="", hparams_set=None):
    run = str(folder / "run")
    given = Names(problem, None, hparams_set, hparams, str(folder / "data"))
    return experiment.start_training(run, *experiment.plan_training(run, given))


def pairs(count, source_words, target_words):
    return [(words(source_words, n), words(target_words, -n)) for n in range(1, count + 1)]


@pytest.mark.slow
def test_a_class_of_long_texts_is_learned(tmp_path):
    rows = [(words(8, n, WORDS[:5]), "note") for n in range(150)]
    rows += [(words(300, n, WORDS[5:]), "report") for n in range(50)]
    generate(tmp_path, "labeled_text", rows)
    flags = ["--problem=labeled_text", f"--data_dir={tmp_path / 'data'}", "--train_steps=60"]
    flags += [f"--output_dir={tmp_path / 'run'}", "--noxla_compile", "--random_seed=1"]
    assert trainer.COMMAND.main([*flags, "--hparams=learning_rate_warmup_steps=5"]) == 0
    unseen = [words(8, 999, WORDS[:5]), words(300, 999, WORDS[5:])]
    assert t2t.load(tmp_path / "run").decode(unseen) == ["note", "report"]


@pytest.mark.parametrize(
    ("hparams", "hparams_set", "expected"),
    [
        ("", None, 401),
        ("", "transformer_base", 401),
        ("prepend_mode=prepend_inputs_masked_attention", None, 413),
        ("max_target_seq_length=300", None, 300),
        ("max_length=256", None, 256),
        ("", "transformer_tpu", 64),
    ],
)
def test_max_length_fits_the_data_unless_it_was_chosen(tmp_path, hparams, hparams_set, expected):
    generate(tmp_path, "parallel_text", pairs(60, 10, 10) + pairs(60, 10, 400))
    assert start(tmp_path, hparams=hparams, hparams_set=hparams_set).hparams.max_length == expected


def test_lengths_are_those_of_the_direction_and_leave_out_what_is_skipped(tmp_path):
    generate(tmp_path, "parallel_text", pairs(60, 10, 30) + pairs(60, 11, 400))
    forward, backward = start(tmp_path).lengths, start(tmp_path, "parallel_text_rev").lengths
    assert (forward.inputs, forward.targets, forward.extra) == (12, 401, 389)
    assert (backward.inputs, backward.targets, backward.extra) == (401, 12, -20)
    assert start(tmp_path, hparams="max_length=100").lengths.extra == 20


def test_a_rare_outlier_does_not_set_max_length(tmp_path):
    generate(
        tmp_path, "parallel_text", pairs(3000, 9, 9) + pairs(2, 3000, 9) + pairs(3, 9, 600)[1:]
    )
    assert start(tmp_path).hparams.max_length == 601


@pytest.mark.parametrize("short", [40, 3000])
def test_data_beyond_the_highest_length_is_refused_with_the_ways_out(tmp_path, short):
    rows = [(words(9, n), "ab"[n % 2]) for n in range(short)]
    generate(tmp_path, "labeled_text", rows + [(words(5000, n), "book") for n in range(5)])
    with pytest.raises(UserError, match=r"longer than 4,096 ids.*max_length=5001"):
        start(tmp_path, "labeled_text")
    assert start(tmp_path, "labeled_text", "max_input_seq_length=500").hparams.max_length == 500


@pytest.mark.parametrize(("hparams", "expected"), [("", 301), ("max_length=256", 256)])
def test_a_run_remembers_whether_max_length_was_chosen(tmp_path, hparams, expected):
    generate(tmp_path, "parallel_text", pairs(60, 10, 10) + pairs(60, 10, 300))
    start(tmp_path, hparams=hparams).save()
    (tmp_path / "run" / "model.ckpt-1.safetensors").touch()
    assert start(tmp_path).hparams.max_length == expected


@pytest.mark.parametrize(("hparams", "expected"), [("", 301), ("max_length=256", 256)])
def test_a_run_without_stored_lengths_keeps_a_max_length_of_its_flags(tmp_path, hparams, expected):
    generate(tmp_path, "parallel_text", pairs(60, 10, 10) + pairs(60, 10, 300))
    start(tmp_path, hparams="max_length=256").save()
    run = tmp_path / "run"
    (run / "model.ckpt-1.safetensors").touch()
    (run / "flags.txt").write_text(f"--hparams={hparams}\n")
    stored = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(stored | {"lengths": None}))
    assert start(tmp_path).hparams.max_length == expected


@pytest.mark.parametrize(("sentences", "expected"), [(1, 0), (3, 1)])
def test_lengths_tell_sentences_from_paragraphs(tmp_path, sentences, expected):
    texts = [
        " ".join(words(5, 7 * n + k).capitalize() + "." for k in range(sentences))
        for n in range(60)
    ]
    generate(tmp_path, "parallel_text", zip(texts, texts, strict=True))
    assert start(tmp_path).lengths.multi_sentence == expected


def test_a_run_without_stored_lengths_measures_them_while_it_has_its_data(tmp_path):
    generate(tmp_path, "parallel_text", pairs(60, 10, 30))
    start(tmp_path).save()
    run_file = tmp_path / "run" / "run.json"
    stored = json.loads(run_file.read_text())
    assert stored.pop("lengths")["extra"] == 20
    run_file.write_text(json.dumps(stored))
    assert experiment.open_run(str(tmp_path / "run"), Names()).lengths.extra == 20
    (tmp_path / "data").rename(tmp_path / "elsewhere")
    assert experiment.open_run(str(tmp_path / "run"), Names()).lengths is None
