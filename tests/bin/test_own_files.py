"""t2t-datagen on tables, labelled text and plain text, and with each kind of vocabulary."""

import csv
import gzip
import io
import json
import shutil
import unicodedata
from pathlib import Path

import pytest

import t2t
from t2t import registry
from t2t.bin import datagen, inspect, trainer
from t2t.hparams import HParams
from t2t.text.sentencepiece_encoder import SentencePieceEncoder
from t2t.text.subword_encoder import SubwordTextEncoder

PAIRS = [(f'{n} "big", old\ndogs.', f"{n} große; alte Hunde.") for n in range(10, 50)]
LABELED = [(f"Film {n} is fine, really.", ["gut", "böse"][n % 2]) for n in range(10, 50)]


def table(rows, delimiter=",", **options):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter, **options).writerows(rows)
    return written.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


class Datagen:
    def __init__(self, problem, capsys):
        self.problem, self._capsys = problem, capsys

    def __call__(self, *flags, status=0, **contents):
        """Runs datagen. Each keyword is a flag whose file is written first."""
        for name, content in contents.items():
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        flags = [*flags, *(f"--{name}={name}" for name in contents), "--tmp_dir=tmp"]
        result = datagen.COMMAND.main([f"--problem={self.problem}", "--data_dir=data", *flags])
        log = self._capsys.readouterr().err
        assert result == status, log
        return log

    def examples(self, *splits):
        for split in splits or ("train", "dev"):
            flags = [f"--problem={self.problem}", "--data_dir=data", f"--split={split}"]
            assert inspect.COMMAND.main(flags) == 0
        lines = self._capsys.readouterr().out.split("\n")[:-1]
        return sorted(tuple(json.loads(line).values()) for line in lines)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pairs(capsys):
    return Datagen("parallel_text", capsys)


@pytest.fixture
def labeled(capsys):
    return Datagen("labeled_text", capsys)


@pytest.fixture
def plain(capsys):
    return Datagen("plain_text", capsys)


def saved_forms(header, rows):
    return {
        "clean": table([header, *rows]),
        "no header": table(rows),
        "semicolons": table([header, *rows], ";"),
        "semicolons, no header": table(rows, ";"),
        "tabs": table([header, *rows], "\t"),
        "all quoted": table([header, *rows], quoting=csv.QUOTE_ALL),
        "title": table([["Our data", ""], ["Exported", "May 3"], [], header, *rows]),
        "title, no header": table([["Our data"], *rows]),
        "empty rows": table([header, *rows[:5], [], ["", ""], *rows[5:], ["", ""]]),
        "two joined files": table([header, *rows[:5], header, *rows[5:]]),
        "pandas": table([["", *header], *([n, *row] for n, row in enumerate(rows))]),
        "more columns": table([[*header, "Notes", ""], *([*row, "ok", ""] for row in rows)]),
        "loud header": table([[f" {name.upper()} " for name in header], *rows]),
        "utf-16, gzip": gzip.compress(table([header, *rows], "\t").encode("utf-16")),
        "json lines": json_lines(dict(zip(header, row, strict=True)) for row in rows),
    }


@pytest.mark.parametrize("form", saved_forms("ab", []))
def test_each_way_to_save_a_table_gives_the_same_examples(pairs, labeled, form):
    pairs(pairs=saved_forms(["en", "de"], PAIRS)[form])
    assert pairs.examples() == PAIRS
    labeled(source=saved_forms(["text", "label"], LABELED)[form])
    assert labeled.examples() == LABELED


@pytest.mark.parametrize(
    ("flags", "content"),
    [
        (["--columns=Frage,antwort"], table([["Antwort", "Frage"], *(p[::-1] for p in PAIRS)])),
        (["--columns=3,1"], table([de, "x", en] for en, de in PAIRS)),
        (["--columns=en,de"], json_lines({"translation": {"de": b, "en": a}} for a, b in PAIRS)),
        ([], table([["target", "source"], *(pair[::-1] for pair in PAIRS)])),
        ([], json_lines([{"de": "x"}, *({"en": en, "de": de} for en, de in PAIRS)])),
    ],
    ids=range(5),
)
def test_columns_are_chosen_by_name_number_or_role(pairs, flags, content):
    pairs(*flags, pairs=content)
    assert pairs.examples() == PAIRS


def test_a_dev_table_is_read_by_the_training_tables_names(pairs):
    log = pairs(pairs=table([["en", "de"], *PAIRS]), dev_pairs="de\ten\nKatze\tcat\n")
    assert "the source from column en and the target from column de of pairs" in log
    assert pairs.examples("dev") == [("cat", "Katze")]


def test_tmx_languages_are_chosen_with_or_without_their_region(pairs):
    units = [{"de-DE": "Lkw", "en-GB": "lorry"}, {"en-US": "truck", "de-DE": "Laster", "fr": "x"}]
    variants = (
        "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())
        for unit in units
    )
    content = f"<tmx><body><tu>{'</tu><tu>'.join(variants)}</tu></body></tmx>"
    assert "en-gb, such as 'lorry'" in pairs(pairs=content, status=2)
    pairs("--columns=EN,de", pairs=content)
    assert pairs.examples() == [("lorry", "Lkw"), ("truck", "Laster")]


def test_sgm_files_give_their_segments(pairs):
    source, target = (
        "<refset>\n" + "".join(f'<seg id="{n}">{word} &amp; {n}</seg>\n' for n in range(3))
        for word in ("dog", "Hund")
    )
    pairs(source=source, target=target)
    assert pairs.examples() == [(f"dog & {n}", f"Hund & {n}") for n in range(3)]


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        ([], "a b.,c d.,e f.\n", "as it has no header:\n  1: such as 'a b.'\n  2: "),
        ([], "en,de,fr\na,b,c\n", "2: de, such as 'b'"),
        (["--columns=englsh,de"], "englisch,de\na,b\n", "Did you mean englisch"),
        (["--columns=en,de"], table(PAIRS), "by number, as it has no header"),
        (["--columns=0,1"], table(PAIRS), "no column '0'"),
        (["--columns=en,1"], "en,de\na,b\n", "one column of pairs twice"),
        (["--columns=en,de"], "en,de,de\na,b,c\n", "several columns 'de'"),
        (["--columns=en"], table(PAIRS), "two names or numbers"),
        ([], "en,de\na,b\nc, d,e\nf,g\n", "pairs, line 3, has more than 2 cells"),
        ([], "en,de\n", "no rows of data"),
        (["--source=pairs"], table(PAIRS), "Give both --source and --target"),
    ],
    ids=range(11),
)
def test_what_is_ambiguous_is_refused_and_leaves_nothing(pairs, flags, content, message):
    assert message in pairs(*flags, pairs=content, status=2)
    assert not list(Path("data").iterdir())


def test_guesses_that_may_be_wrong_are_warned_of(pairs):
    assert "give --columns=Frage,Antwort" in pairs(pairs=table([["Frage", "Antwort"], *PAIRS]))
    assert "--columns=b,a" in pairs(pairs=json_lines({"a": a, "b": b} for a, b in PAIRS))


def test_the_summary_gives_counts_reasons_and_lengths(pairs):
    rows = [("x" * n, "y") for n in range(1, 41)] + [("a", ""), ("a", "b", "c")]
    log = pairs("--vocab_type=characters", pairs=table(rows), dev_pairs="a,b\n")
    assert "line 42, has more than 2 cells" in log
    assert "inputs, in ids: median 21, 95% up to 39, longest 41." in log
    assert "Kept 40 train, 1 dev" in log
    assert "1 with too many cells" in log and "1 empty on one side" in log


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ([], [row[::-1] for row in LABELED]),
        ([], [("Kritik", "Urteil"), *LABELED]),
        (["--columns=text,label"], LABELED),
        (["--columns=1,2"], [("Kritik", "Urteil"), *LABELED]),
        ([], [(text, unicodedata.normalize("NFD", label)) for text, label in LABELED]),
    ],
)
def test_the_labels_column_is_told_by_its_content(labeled, flags, rows):
    labeled(*flags, source=table(rows))
    assert labeled.examples() == LABELED


def test_numbers_as_labels_keep_their_order(labeled):
    values = [10, 2.0, "2", None, -1, "1.000000E+01"]
    log = labeled(source=json_lines({"text": f"t{n}", "label": v} for n, v in enumerate(values)))
    assert Path("data/vocab.labeled_text.labels").read_text() == "-1\n2\n10\n"
    assert "3 labels: '10' (2), '2' (2), '-1' (1)" in log and "1 without a text or a label" in log


def test_a_label_only_in_the_dev_file_is_reported(labeled):
    log = labeled(source=table(LABELED), dev_source="text,label\nOne.,gut\nTwo.,mäßig\n")
    assert "'mäßig' (1)" in log and "Skipped 1 with a label that only the dev file has" in log
    assert labeled.examples("dev") == [("One.", "gut")]


def test_each_label_is_trained_on(labeled):
    rows = [(f"Text {n}.", f"label {n}") for n in range(8)]
    labeled(source=table([*rows, ("Last.", "label 1")]))
    assert labeled.examples("dev") == [("Last.", "label 1")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [([("a", "x"), ("b", "x")], "only one label"), (PAIRS, "40 labels in 40 rows")],
)
def test_a_column_that_holds_no_labels_is_refused(labeled, rows, message):
    assert message in labeled(source=table(rows), status=2)


def test_glues_files_are_read_as_they_are(shared, labeled):
    assert "Kept 829 train, 43 dev" in labeled(f"--source={shared}/data/sst2/dev.tsv")
    assert ("unflinchingly bleak and desperate", "0") in labeled.examples()
    assert "Cannot tell" in labeled(f"--source={shared}/data/sst2/test.tsv", status=2)


def test_plain_text_from_a_folder_that_holds_other_things_too(plain):
    Path("part/.git").mkdir(parents=True)
    Path("a.txt").write_text("one\n\n two \n")
    Path("part/b.gz").write_bytes(gzip.compress("three\r\n".encode("utf-16")))
    Path("part/c.png").write_bytes(b"\x89PNG\0\0")
    Path("part/.git/HEAD").write_text("hidden")
    Path("dev.txt").write_text("four")
    log = plain("--source=.", "--dev_source=dev.txt")
    assert "Leaving out 1 with no text, such as ./part/c.png" in log and "Skipped 1 blank" in log
    assert plain.examples("train") == [("one",), ("three",), ("two",)]
    assert "up to date" in plain("--source=.", "--dev_source=dev.txt")
    Path("part/new").write_text("five")
    plain("--source=.", "--dev_source=dev.txt")
    assert ("five",) in plain.examples("train")
    assert "holds no text" in plain("--source=tmp", status=2)


def test_plain_text_follows_linked_folders_once(plain):
    for folder in ("texts", "elsewhere"):
        Path(folder).mkdir()
        Path(folder, "a.txt").write_text(f"from {folder}\n")
    for name, target in {"more": "../elsewhere", "again": "../elsewhere", "loop": "."}.items():
        Path("texts", name).symlink_to(target)
    plain("--source=texts", dev_source="other\n")
    assert plain.examples("train") == [("from elsewhere",), ("from texts",)]


def test_a_long_line_is_trained_on_in_pieces(plain):
    plain("--vocab_type=characters", source="abcdefghij\n", dev_source="a\n")
    problem = registry.problem("plain_text")
    dataset = problem.dataset("eval", "data", hparams=HParams(max_length=4), dataset_split="train")
    decode = problem.feature_info["targets"].encoder.decode_list
    pieces = ["".join(decode(one["targets"])) for one in dataset.as_numpy_iterator()]
    assert pieces == ["abcd", "efgh", "ij<EOS>"]


WORDS = [(f"dog {n % 4}", f"Hund {n % 5}") for n in range(20)]
VOCABULARIES = {
    "--vocab_type=sentencepiece": ["2048.sentencepiece"],
    "--vocab_type=characters": ["characters"],
    "--separate_vocabs": ["inputs.2048.subwords", "targets.2048.subwords"],
    "--vocab_file=old.vocab": ["subwords"],
    "--vocab_file=sp.model": ["sentencepiece"],
    "--vocab_file=en.txt --target_vocab_file=de.txt": ["inputs.tokens", "targets.tokens"],
    "--target_vocab_file=sp.model": ["inputs.2048.subwords", "targets.sentencepiece"],
}


@pytest.fixture
def given_vocabularies():
    SubwordTextEncoder.build_from_generator(["other words"], 50).store_to_file("old.vocab")
    SentencePieceEncoder.build_from_generator(["other words"], 50).store_to_file("sp.model")
    for name, word in [("en.txt", "dog"), ("de.txt", "Hund")]:
        Path(name).write_text("\n".join(["<pad>", "<EOS>", "<unk>", word, *"01234"]))


def test_each_vocabulary_replaces_the_last(pairs, given_vocabularies):
    for flags, endings in VOCABULARIES.items():
        pairs(*flags.split(), pairs=table(WORDS))
        names = sorted(path.name for path in Path("data").glob("vocab*"))
        assert names == [f"vocab.parallel_text.{ending}" for ending in endings]
        assert pairs.examples() == sorted(WORDS)


def test_a_changed_vocabulary_file_is_noticed(plain, given_vocabularies):
    plain("--vocab_file=en.txt", source="dog 1\ncat 2\n")
    assert plain.examples() == [("<unk> 2",), ("dog 1",)]
    Path("en.txt").write_text("the\nof\ndog\n1\n2\n")
    log = plain("--vocab_file=en.txt", "--source=source", status=2)
    assert "source, line 2: The token 'cat'" in log


def test_a_users_vocabulary_in_the_folder_is_never_replaced(pairs, given_vocabularies):
    Path("data").mkdir()
    shutil.copy("old.vocab", "data/vocab.parallel_text.subwords")
    for flag in ("--vocab_type=characters", "--separate_vocabs", "--vocab_file=sp.model"):
        assert "will not replace" in pairs(flag, pairs=table(WORDS), status=2)
    pairs("--vocab_file=old.vocab", "--pairs=pairs")
    assert "do not apply" in pairs(
        "--vocab_file=old.vocab", "--vocab_size=9", "--pairs=pairs", status=2
    )
    Path("counts").write_text("the 120\nof 80\n")
    shutil.rmtree("data")
    assert "line 1, is not one token" in pairs("--vocab_file=counts", "--pairs=pairs", status=2)


def trained(problem):
    """Trains the problem's default model for two steps, and takes away all but the run."""
    flags = [f"--problem={problem}", "--data_dir=data", "--output_dir=run", "--noxla_compile"]
    small = "--hparams=hidden_size=8,filter_size=8,num_heads=1,num_hidden_layers=1,batch_size=64"
    assert trainer.COMMAND.main([*flags, small, "--train_steps=2", "--local_eval_frequency=0"]) == 0
    encoders = registry.problem(problem).feature_encoders("data")
    for path in set(Path().iterdir()) - {Path("run")}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    model = t2t.load("run")
    for side, encoder in encoders.items():
        ids = list(range(encoder.vocab_size))
        assert model.experiment.encoders[side].decode_list(ids) == encoder.decode_list(ids)
    return model


@pytest.mark.full
@pytest.mark.parametrize("flags", VOCABULARIES)
def test_each_vocabulary_decodes_from_the_run_folder_alone(pairs, given_vocabularies, flags):
    pairs(*flags.split(), pairs=table(WORDS))
    model = trained("parallel_text")
    assert len(model.decode(["dog 1", "a cat"], beam_size=1, extra_length=2)) == 2
    is_shared = len(VOCABULARIES[flags]) == 1
    assert model.experiment.hparams.shared_embedding_and_softmax_weights == is_shared


@pytest.mark.full
def test_labels_and_plain_text_decode_from_the_run_folder_alone(labeled, plain):
    labeled("--vocab_type=sentencepiece", source=table(LABELED))
    assert trained("labeled_text").decode(["Fine."])[0] in ("gut", "böse")
    shutil.rmtree("run")
    plain(source=table(LABELED))
    assert len(trained("plain_text").decode(["Film"], beam_size=1, extra_length=2)) == 1
