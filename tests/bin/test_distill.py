import json
import shutil

import pytest

import t2t
from t2t.bin import datagen, distill, exporter, trainer
from t2t.bin import eval as eval_command
from t2t.checkpoints import checkpoint, run_folder
from t2t.training.distillation import phases, sequences

CIFAR = "--hparams_set=distill_resnet_32_to_15_cifar20x5"
ENCODERS = (
    "teacher_model=transformer_encoder,teacher_hparams=transformer_labels,"
    "student_model=transformer_encoder,student_hparams=transformer_labels"
)


def run(*flags):
    return distill.COMMAND.main([str(flag) for flag in flags])


def planned(*flags):
    values = distill.COMMAND.parse([str(flag) for flag in flags])
    return phases.plan_phases(trainer.job(values, distill.COMMAND), phases.Request())


def last_scores(capsys):
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def test_a_distillation_set_names_both_models_and_says_how_they_train(toy, tmp_path):
    flags = toy.flags(tmp_path, "--model=distillation", CIFAR, hparams=ENCODERS)
    (names, teacher), (_, student) = (phase.plan() for phase in planned(*flags))
    assert (names.model, names.hparams_set) == ("transformer_encoder", "transformer_labels")
    assert (teacher.learning_rate, student.learning_rate) == (1.0, 0.8)
    for hparams in (teacher, student):
        assert (hparams.optimizer, hparams.learning_rate_multiples[0]) == ("Momentum", 0.1)
        assert (hparams.symbol_dropout, hparams.filter_size, hparams.batch_size) == (0.3, 64, 256)
    assert (student.task_balance, student.distill_temperature) == (0.28, 2.0)
    assert student.teacher_dir == str(tmp_path / "teacher") and "teacher_dir" not in teacher


def test_the_cifar_set_names_resnets(tmp_path):
    teacher, student = planned(CIFAR, f"--output_dir={tmp_path}")
    assert (teacher.names.model, teacher.names.hparams_set) == ("resnet", "resnet_cifar_32")
    assert (student.names.model, student.names.hparams_set) == ("resnet", "resnet_cifar_15")


def test_without_such_a_set_the_flags_describe_the_student(toy, tmp_path):
    flags = toy.flags(tmp_path, hparams="teacher_hparams=transformer_small")
    teacher, student = (phase.plan()[1] for phase in planned(*flags))
    assert (teacher.hidden_size, student.hidden_size) == (256, 32)


@pytest.mark.parametrize(
    ("flags", "hparams", "message"),
    [
        ([], "", "There is no teacher in"),
        (["--skip_teacher_training"], "", "needs a checkpoint in"),
        (["--teacher_dir=a", "--student_dir=./a"], "", "a folder each"),
        (["--model=distillation"], "", "needs student_model and student_hparams"),
        ([], "student_model=transformer", "need --model=distillation"),
        ([], "teacher_hparams=transformer_tny", "transformer_tiny"),
        ([], "teacher_hparams=transformer_tiny,num_heads=3", "num_heads=3 must divide"),
        ([], "task_balance=2", "task_balance must be from 0 to 1"),
        ([], "distill_temperature=0", "distill_temperature must be above 0"),
        (["--schedule=evaluate"], "", "no --schedule=evaluate"),
    ],
)
def test_a_mistake_is_named_before_anything_trains(toy, tmp_path, capsys, flags, hparams, message):
    assert run(*toy.flags(tmp_path / "run", *flags, hparams=hparams)) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_student_learns_from_the_teacher_alone_and_is_an_ordinary_run(
    toy, toy_run, tmp_path, capsys
):
    teacher = shutil.copytree(toy_run, tmp_path / "elder, [1]")
    before = {path: path.read_bytes() for path in teacher.rglob("*") if path.is_file()}
    flags = [f"--teacher_dir={teacher}", "--train_steps=300", "--gin_param=hparams.pos='emb'"]
    changes = "task_balance=0,layer_prepostprocess_dropout=0,max_length=32"
    assert run(*toy.flags(tmp_path, *flags, hparams=changes)) == 0
    assert last_scores(capsys)["accuracy"] > 0.8
    assert {path: path.read_bytes() for path in teacher.rglob("*") if path.is_file()} == before

    student = tmp_path / "student"
    going_on = [f"--output_dir={student}", "--noxla_compile", "--schedule=train"]
    assert trainer.COMMAND.main([*going_on, "--train_steps=301"]) == 0
    assert f"Learning from {teacher}" in capsys.readouterr().err
    shutil.rmtree(teacher)
    assert trainer.COMMAND.main([*going_on, "--train_steps=302"]) == 2
    assert "--hparams=teacher_dir=" in capsys.readouterr().err
    assert eval_command.COMMAND.main([f"--output_dir={student}"]) == 0
    assert last_scores(capsys)["step"] == 301

    export = [f"--output_dir={student}", f"--export_dir={tmp_path / 'export'}"]
    assert exporter.COMMAND.main([*export, "--format=ctranslate2"]) == 0
    sources = toy.sources[:5]
    assert t2t.load(tmp_path / "export").decode(sources) == t2t.load(student).decode(sources)


@pytest.mark.full
def test_a_classifier_is_distilled_with_the_originals_flags(toy, toy_run, tmp_path, capsys):
    rows = [f"{text},{'dog' in text}\n" for text in toy.sources]
    (tmp_path / "labels.csv").write_text("text,label\n" + "".join(rows), "utf-8")
    data = ["--problem=labeled_text", f"--data_dir={tmp_path / 'data'}"]
    assert datagen.COMMAND.main([*data, f"--source={tmp_path / 'labels.csv'}"]) == 0
    rates = "teacher_learning_rate=0.02,student_learning_rate=0.01,learning_rate_warmup_steps=0"
    flags = [*data, "--model=distillation", CIFAR, "--noxla_compile", "--random_seed=1"]
    flags += [f"--hparams={ENCODERS},{rates},clip_grad_norm=1,hidden_size=16,symbol_dropout=0"]
    assert run(*flags, f"--output_dir={tmp_path}", "--train_steps=200") == 0
    assert last_scores(capsys)["accuracy"] > 0.95
    assert t2t.load(tmp_path / "student").decode(["red dog", "red cat"]) == ["True", "False"]

    assert run(*flags, f"--output_dir={tmp_path}", "--train_steps=201", "--schedule=train") == 0
    steps = [checkpoint.newest(str(tmp_path / name)).step for name in ("teacher", "student")]
    assert steps == [200, 201]

    other = [*flags, f"--teacher_dir={toy_run}", f"--student_dir={tmp_path / 'other'}"]
    assert run(*other, "--skip_teacher_training") == 2
    assert "differ in their features" in capsys.readouterr().err
    assert run(*other, "--skip_teacher_training", "--distill_sequences") == 2
    assert "from text to text" in capsys.readouterr().err


@pytest.mark.full
def test_a_student_learns_the_teachers_outputs_and_not_the_targets(
    toy, toy_run, tmp_path, capsys, monkeypatch
):
    # These targets are copies, in another vocabulary, and the teacher reverses.
    (tmp_path / "text").write_text("".join(f"{one}\n" for one in toy.sources), "utf-8")
    data = [f"--data_dir={tmp_path / 'data'}", "--problem=parallel_text"]
    texts = [f"--{side}={tmp_path / 'text'}" for side in ("source", "target")]
    assert datagen.COMMAND.main([*data, *texts]) == 0
    monkeypatch.setattr(sequences, "LINES_PER_PART", 1000)
    flags = toy.flags(tmp_path, *data, hparams="layer_prepostprocess_dropout=0")
    flags += [f"--teacher_dir={toy_run}", "--distill_sequences", "--engine=ctranslate2"]
    assert run(*flags, "--train_steps=400", "--schedule=train") == 0

    student = tmp_path / "student"
    assert run_folder.read(str(student)).names.problem == "parallel_text"
    sources = toy.sources[:50]
    outputs = t2t.load(student, engine="ctranslate2").decode(sources)
    assert sum(map(str.__eq__, outputs, map(toy.answer, sources))) > 35

    first, second = sorted(student.glob("teacher_outputs-*/text/*.prediction"))
    written, content = first.stat().st_mtime_ns, second.read_bytes()
    second.unlink()  # As after a kill.
    assert run(*flags, "--train_steps=401", "--schedule=train") == 0
    assert (first.stat().st_mtime_ns, second.read_bytes()) == (written, content)


@pytest.mark.slow
def test_a_run_of_the_original_can_teach(shared, tmp_path, capsys, forget_usr_dirs):
    reference = shared / "reference"
    flags = ["--problem=captions_ende", "--model=transformer", "--hparams_set=transformer_tiny"]
    flags += [f"--data_dir={reference}/data/captions", f"--t2t_usr_dir={reference}/usr_dir"]
    flags += ["--hparams=hidden_size=8,num_hidden_layers=1,batch_size=64", "--noxla_compile"]
    flags += ["--skip_teacher_training", "--schedule=train", f"--output_dir={tmp_path}"]
    assert run(*flags, f"--teacher_dir={reference}/trained", "--train_steps=1") == 0
    assert "trained/model.ckpt-3000, with task_balance=0.5" in capsys.readouterr().err

    bare = tmp_path / "bare"
    shutil.copytree(reference / "trained", bare, ignore=shutil.ignore_patterns("*.txt", "*.json"))
    flags += [f"--teacher_dir={bare}", "--train_steps=1"]
    assert run(*flags) == 2
    assert "does not tell its model" in capsys.readouterr().err
    assert run(*flags, "--hp_teacher_model=transformer", "--hp_teacher_hparams=captions_tiny") == 0


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--distill_sequences"]], ids=["probabilities", "outputs"])
def test_a_teacher_of_the_other_direction_is_refused(toy, toy_run, tmp_path, capsys, flags):
    flags = [*flags, f"--teacher_dir={toy_run}", "--train_steps=1", "--schedule=train"]
    own = [one for one in toy.flags(tmp_path, *flags) if not one.startswith("--problem")]
    assert run(*own, "--problem=parallel_text_rev") == 2
    assert "another direction" in capsys.readouterr().err


@pytest.mark.slow
def test_a_teacher_whose_files_were_swapped_is_refused(toy, tmp_path, capsys):
    (tmp_path / "long").write_text("".join(f"{one}\n" for one in toy.sources), "utf-8")
    (tmp_path / "short").write_text("yes sir\n" * len(toy.sources))
    for name, (source, target) in {"a": ("long", "short"), "b": ("short", "long")}.items():
        flags = ["--problem=parallel_text", f"--data_dir={tmp_path / name}"]
        for split in ("", "dev_"):
            files = [tmp_path / f"{split}{one}" for one in (source, target)]
            if split:
                for path in files:
                    path.write_text(f"{path.name}\n")
            flags += [f"--{split}source={files[0]}", f"--{split}target={files[1]}"]
        assert datagen.COMMAND.main(flags) == 0
    steps = ["--train_steps=40", "--schedule=train"]
    assert toy.train(tmp_path / "teacher", f"--data_dir={tmp_path / 'a'}", *steps) == 0
    assert (
        run(*toy.flags(tmp_path, f"--data_dir={tmp_path / 'b'}", "--distill_sequences", *steps))
        == 2
    )
    assert "learned the other direction" in capsys.readouterr().err


@pytest.mark.slow
def test_other_settings_never_return_the_old_student(toy, toy_run, tmp_path, capsys):
    def again(*flags, hparams="", teacher=toy_run):
        flags = [f"--teacher_dir={teacher}", "--train_steps=1", "--schedule=train", *flags]
        return run(*toy.flags(tmp_path, *flags, hparams=hparams))

    assert again() == again() == 0
    assert again(hparams="distill_temperature=2") == 2
    assert "distill_temperature: was 1.0, now 2.0" in capsys.readouterr().err
    assert again("--distill_sequences") == 2
    assert again(hparams="teacher_hparams=transformer_big") == 2
    assert toy.train(tmp_path / "other", "--train_steps=0", "--schedule=train") == 0
    assert again(teacher=tmp_path / "other") == 2
    assert again("--train_steps=2", hparams="distill_temperature=2") == 0
