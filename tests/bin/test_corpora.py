"""t2t-datagen on several corpora: their files, weights, prefixes, test sets and noise."""

import collections
import csv
import json
from pathlib import Path

import pytest

from t2t import registry, settings
from t2t.bin import eval as eval_command
from t2t.bin import flag, inspect, trainer
from t2t.data_generators.engine.manifest import Manifest
from t2t.data_generators.own_files import noise, own_vocabularies
from t2t.data_generators.task import Task
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.examples import Split
from tests.bin.test_own_files import Datagen, table
from tests.data_generators.test_noise import ENGLISH, FRENCH, GERMAN, SENTENCE


def numbered(word, count, start=0):
    return [(f"{word} {n}", f"{n} {word.upper()}") for n in range(start, start + count)]


OLD, NEW = numbered("old", 200), numbered("new", 40)
BOTH = ["--pairs=old.tsv", "--pairs=new.tsv"]


def write(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(table(rows, "\t"), "utf-8")


def write_sides(stem, rows):
    for side, extension in enumerate(["en", "de"]):
        write(f"{stem}.{extension}", [[row[side]] for row in rows])


def stored(datagen, *splits):
    """The pairs, without the number of their set."""
    return [(one[0], one[-1]) for one in datagen.examples(*splits)]


def prefixed(prefix, rows):
    return [(prefix + source, target) for source, target in rows]


def manifest():
    return Manifest.read("data", "parallel_text")


@pytest.fixture
def datagen(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write("old.tsv", OLD)
    write("new.tsv", NEW)
    return Datagen("parallel_text", capsys)


def test_patterns_and_folders_are_one_corpus_each(datagen):
    write("memory/a.tsv", [("en", "de"), *OLD[:100]])
    write("memory/more/b.tsv", [("de", "en"), *(pair[::-1] for pair in OLD[100:])])
    write("memory/.hidden", NEW)
    Path("memory/README.md").write_text("Pairs, from us.\n")
    write_sides("text/part1", NEW[:20])
    write_sides("text/part10", NEW[20:])
    log = datagen("--source=text/*.en", "--target=text/*.de", "--pairs=memory")
    assert stored(datagen) == sorted(OLD + NEW)
    assert "Corpus 1 is text/*.en: 40 pairs" in log and "Corpus 2 is memory: 200 pairs" in log
    assert "up to date" in datagen("--source=text/*.en", "--target=text/*.de", "--pairs=memory")


def test_values_follow_the_order_of_the_command_line(datagen):
    write_sides("new", NEW)
    aligned, prefixes = ["--source=new.en", "--target=new.de"], ["A, b: ", "C: "]
    flags = [f"--source_prefix={prefix}" for prefix in prefixes]
    datagen("--pairs=old.tsv", *aligned, *flags)
    assert stored(datagen) == sorted(prefixed("A, b: ", OLD) + prefixed("C: ", NEW))
    datagen(*aligned, "--pairs=old.tsv", *flags)
    assert stored(datagen) == sorted(prefixed("A, b: ", NEW) + prefixed("C: ", OLD))
    assert manifest().source_prefixes == prefixes


def test_the_saved_flags_of_a_run_keep_the_order_and_the_prefixes(datagen):
    given = ["--pairs=a", "--source_prefix=", "--source=b", "--source_prefix=<BT> ", "--pairs=c"]
    saved = flag.flagfile(trainer.COMMAND.parse(given), trainer.COMMAND.flags)
    Path("flags.txt").write_text(saved)
    again = trainer.COMMAND.parse(["--flagfile=flags.txt"])
    assert again.source_prefix == ["", "<BT> "]
    assert again.pairs[0].number < again.source[0].number < again.pairs[1].number


@pytest.mark.parametrize("tasks", [[], ["--task_id_start=0", "--task_id_end=3"]])
def test_weights_hold_in_training_and_nothing_is_copied(datagen, tasks):
    datagen(*BOTH, "--corpus_weights=1,3", *tasks)
    assert stored(datagen) == sorted(OLD + NEW)
    problem, hparams = registry.problem("parallel_text"), settings.build_hparams("transformer_base")
    described = problem.get_hparams(hparams.replace(data_dir="data"))
    split = Split(problem, Task.from_problem_hparams(described), hparams, "data", "train")
    stream = TrainingBatches(split, 1, may_pack=False, shapes=Shapes.MANY).stream()
    firsts = [row[0] for batch in stream.take(20) for row in batch["inputs"]]
    stream.close()
    (new,) = described.vocabulary["inputs"].encode("new")
    assert firsts.count(new) / len(firsts) == pytest.approx(0.75, abs=0.03)


def test_the_held_out_set_has_a_part_of_each_corpus_and_keeps_it(datagen):
    datagen("--pairs=old.tsv")
    before = stored(datagen, "dev")
    datagen(*BOTH)
    dev = datagen.examples("dev")
    assert collections.Counter((one[0][:3], *one[1]) for one in dev) == {
        ("old", 1): 10,
        ("new", 2): 2,
    }
    assert set(before) < set(stored(datagen, "dev"))


def test_back_translations_are_tagged_and_never_evaluated_on(datagen):
    flags = [*BOTH, "--source_prefix=", "--source_prefix=<BT> "]
    datagen(*flags)
    assert set(stored(datagen, "dev")) < set(OLD)
    assert set(prefixed("<BT> ", NEW)) < set(stored(datagen, "train"))
    datagen(*flags, test_pairs=table(numbered("test", 3)))
    assert stored(datagen, "test") == numbered("test", 3)
    assert manifest().source_prefixes == ["", "<BT> "]


def test_test_pairs_reach_neither_training_nor_the_dev_set_nor_the_vocabulary(datagen):
    test = [*OLD[:50], ("new 1", "other"), *[("жжж", "ююю")] * 50]
    log = datagen(*BOTH, "--source_prefix=<2de> ", "--clean", test_pairs=table(test))
    assert stored(datagen, "test") == sorted(prefixed("<2de> ", test))
    assert stored(datagen) == sorted(prefixed("<2de> ", [*OLD[50:], NEW[0], *NEW[2:]]))
    assert "51 also in the test set" in log
    assert "ж" not in next(Path("data").glob("vocab*")).read_text("utf-8")


@pytest.mark.parametrize("dev", [[], ["--dev_pairs=dev.tsv"]])
def test_the_opposite_direction_does_not_leak_the_dev_set(datagen, dev):
    write("dev.tsv", OLD[:5])
    flags = ["--pairs=old.tsv", "--columns=1,2", "--source_prefix=<2de> "]
    datagen(*flags, "--pairs=old.tsv", "--columns=2,1", "--source_prefix=<2en> ", *dev)
    train, held = ({frozenset([a[6:], b]) for a, b in stored(datagen, s)} for s in ("train", "dev"))
    assert held and train.isdisjoint(held) and len(train | held) == len(OLD)


@pytest.mark.parametrize("kind", ["subwords", "sentencepiece", "characters"])
def test_a_tag_is_one_token(datagen, kind):
    datagen(*BOTH, "--source_prefix=<2de> ", "--source_prefix=to >>pt_BR<<", f"--vocab_type={kind}")
    assert stored(datagen) == sorted(prefixed("<2de> ", OLD) + prefixed("to >>pt_BR<<", NEW))
    encoder = own_vocabularies.load(str(next(Path("data").glob("vocab*"))))
    for tag in ("<2de>", ">>pt_BR<<"):
        assert len(encoder.encode(tag)) == 1
        assert encoder.encode(f"{tag} old 1")[0] == encoder.encode(tag)[0]
    texts = ["a<2de><2de> b <2fr>", "", "<2de>", "x"]
    assert encoder.encode_batch(texts) == list(map(encoder.encode, texts))
    assert list(map(encoder.decode, encoder.encode_batch(texts))) == texts


@pytest.mark.parametrize("suffix", ["rev", "copy"])
def test_no_model_learns_to_write_a_prefix(datagen, capsys, suffix):
    datagen("--pairs=old.tsv", "--source_prefix=<2de> ")
    flags = [f"--problem=parallel_text_{suffix}", "--data_dir=data"]
    assert inspect.COMMAND.main(flags) == trainer.COMMAND.main([*flags, "--output_dir=run"]) == 2
    assert capsys.readouterr().err.count("would learn to write") == 2


def test_noise_is_always_counted_and_only_dropped_on_request(datagen):
    good = list(zip(ENGLISH, GERMAN, strict=True))
    bad = [good[0], (SENTENCE, SENTENCE), (SENTENCE, FRENCH), (SENTENCE, " ".join(GERMAN[:4]))]
    write("noisy.tsv", [*good, *bad, ("", "Leer")])
    flags = ["--pairs=noisy.tsv", "--dev_pairs=dev.tsv"]
    write("dev.tsv", dev := [("the same on both sides",) * 2] * 2)
    assert "1 untranslated copies" in datagen(*flags)
    assert list(manifest().noise.values()) == [1] * 4
    assert stored(datagen, "train") == sorted(good + bad)

    datagen(*flags, "--clean")
    assert stored(datagen, "train") == sorted(good) and stored(datagen, "dev") == dev
    assert manifest().examples["train"] + sum(manifest().skipped.values()) == len(good + bad) + 1
    report = Path("data/parallel_text.dropped.tsv")
    rows = list(csv.reader(report.read_text("utf-8").splitlines(), delimiter="\t"))[1:]
    kinds = enumerate(noise.KINDS)
    assert rows == [[kind, "noisy.tsv", str(len(good) + n + 1), *bad[n]] for n, kind in kinds]
    report.unlink()
    assert "is kept" in datagen()


def test_a_corpus_with_a_weight_keeps_the_pairs_that_another_has_too(datagen):
    write("new.tsv", OLD[:40])
    datagen(*BOTH, "--clean")
    assert stored(datagen) == sorted(OLD)
    datagen(*BOTH, "--clean", "--corpus_weights=1")
    assert stored(datagen) == sorted(OLD + OLD[:40])


def test_a_corpus_with_swapped_sides_is_warned_of(datagen):
    write("old.tsv", zip(ENGLISH, GERMAN, strict=True))
    write("new.tsv", zip(GERMAN, ENGLISH, strict=True))
    assert "Are its sides swapped?" in datagen(*BOTH)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--corpus_weights=1,2,3", "3 values for 2 corpora"),
        ("--corpus_weights=1,-1", "neither negative"),
        ("--corpus_weights=0,0", "neither negative"),
        ("--corpus_weights=1,nan", "takes numbers"),
        ("--corpus_weights=a,b", "takes numbers"),
        ("--corpus_weights=1,1 --test_pairs=new.tsv", "No pair of new.tsv is left"),
        ("--source_prefix=a --source_prefix=b --source_prefix=c", "3 values for 2 corpora"),
        ("--source_prefix=a --source_prefix=b" + " --dev_pairs=new.tsv" * 3, "3 dev sets for 2"),
        ("--test_source=a.en", "both --test_source and --test_target"),
        ("--source=a.en --source=b.en --target=a.de", "one --target for each --source"),
        ("--pairs=*.tmx", "No file matches *.tmx"),
        ("--source=[ab].en --target=a*.de", "2 files"),
        ("--source=[ab].en --target=[ac].de", "Cannot tell by their names"),
        ("--source=[ab].en --target=[ab].en", "among the sources and the targets"),
    ],
)
def test_mistakes_are_named(datagen, flags, message):
    for stem in "abc":
        write_sides(stem, NEW)
    assert message in datagen(*BOTH, *flags.split(), status=2)


def test_opposite_columns_under_another_prefix_are_ambiguous(datagen):
    write("old.tsv", [("en", "de"), *OLD])
    write("new.tsv", [("de", "en"), *NEW])
    assert "opposite order" in datagen(*BOTH, "--source_prefix=a", "--source_prefix=b", status=2)


def test_other_problems_take_one_source(datagen, capsys):
    log = Datagen("labeled_text", capsys)("--source=old.tsv", "--source=new.tsv", status=2)
    assert "--source is given more than once ('old.tsv' and 'new.tsv')" in log


@pytest.mark.slow
def test_each_dev_set_and_test_set_gets_a_score(datagen, capsys):
    def sentences(target, count, start):
        return [(f"word {n}", target) for n in range(start, start + count)]

    known, unknown = "one two three four five", "six seven eight nine ten"
    write("old.tsv", sentences(known, 50, 0))
    write("new.tsv", sentences(unknown, 50, 50))
    write("a.tsv", sentences(known, 5, 100))
    write("b.tsv", sentences(unknown, 5, 200))
    flags = [*BOTH, "--corpus_weights=1,0", "--test_pairs=b.tsv", "--test_pairs=a.tsv"]
    flags += ["--generate_data", "--problem=parallel_text", "--data_dir=data", "--output_dir=run"]
    hparams = (
        "--hparams=hidden_size=16,filter_size=16,num_heads=1,num_hidden_layers=1,batch_size=64,"
        "learning_rate_constant=0.05,learning_rate_warmup_steps=10"
    )
    assert trainer.COMMAND.main([*flags, hparams, "--train_steps=80", "--noxla_compile"]) == 0
    dev = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert dev["bleu_set1"] > dev["bleu"] > dev["bleu_set2"] == 0
    assert eval_command.COMMAND.main(["--output_dir=run", "--eval_use_test_set"]) == 0
    test = json.loads(capsys.readouterr().out)
    assert test["bleu_set2"] > test["bleu"] > test["bleu_set1"] == 0
