import os

import pytest

from t2t.data_generators import generator_utils, text_problems
from t2t.data_generators.engine import encoding_workers, text_encoding
from t2t.data_generators.problem import Problem, default_model_hparams
from t2t.data_generators.text2text import splits
from t2t.errors import UserError
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.token_encoder import TokenTextEncoder

PAIRS = [(f"{n} dogs", f"{n} Hunde") for n in range(10, 40)]


class Dogs(text_problems.Text2TextProblem):
    name = "dogs"
    is_generate_per_split = False
    dataset_splits = splits(train=2, eval=1)
    approx_vocab_size = 60

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        sample = {}
        for sample["inputs"], sample["targets"] in PAIRS:
            yield sample


class TwoVocabularies(Dogs):
    def feature_encoders(self, data_dir):
        words = TokenTextEncoder(None, vocab_list=["Hunde"], replace_oov="Hunde")
        return {"inputs": ByteTextEncoder(), "targets": words}

    def generate_encoded_samples(self, data_dir, tmp_dir, dataset_split):
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        encoders = self.feature_encoders(data_dir).values()
        return text_problems.text2text_generate_encoded(samples, *encoders)

    def hparams(self, defaults, model_hparams):
        super().hparams(defaults, model_hparams)
        defaults.input_space_id, defaults.target_space_id = 3, 8


class Parity(text_problems.Text2ClassProblem):
    name = "parity"
    is_generate_per_split = True
    dataset_splits = splits(train=1, eval=1)
    vocab_type = text_problems.VocabType.CHARACTER
    num_classes = 2

    def class_labels(self, data_dir):
        return ["even", "odd"]

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return ({"inputs": str(n), "label": n % 2} for n in range(3))


def tensors(problem, folders, mode="eval", **hparams):
    dataset = problem.dataset(
        mode, str(folders.data), hparams=default_model_hparams().replace(**hparams)
    )
    examples = [{k: v.tolist() for k, v in one.items()} for one in dataset.as_numpy_iterator()]
    return sorted(examples, key=lambda features: repr(sorted(features.items())))


def write_tmpdir(folder, inputs, targets):
    for split in ("train", "eval"):
        (folder / f"inputs.{split}.txt").write_text(inputs)
        (folder / f"targets.{split}.txt").write_text(targets)


def test_one_stream_is_dealt_over_all_splits(folders):
    folders.generate(Dogs())
    assert folders.texts(Dogs(), "eval") == PAIRS[2::3]
    assert sorted(folders.texts(Dogs()) + PAIRS[2::3]) == PAIRS
    assert Dogs().eval_metrics()[-1] == "bleu"


@pytest.mark.parametrize(
    ("reverse", "copy", "sizes", "spaces", "first"),
    [
        (False, False, (258, 3), (3, 8), ("10 dogs", "Hunde Hunde")),
        (True, False, (3, 258), (8, 3), ("Hunde Hunde", "10 dogs")),
        (False, True, (258, 258), (3, 3), ("10 dogs", "10 dogs")),
        (True, True, (3, 3), (8, 8), ("Hunde Hunde", "Hunde Hunde")),
    ],
)
def test_rev_and_copy_move_features_and_vocabularies(folders, reverse, copy, sizes, spaces, first):
    folders.generate(TwoVocabularies())
    problem = TwoVocabularies(reverse, copy)
    assert folders.texts(problem)[0] == first
    hparams = problem.get_hparams()
    assert (hparams.vocab_size["inputs"], hparams.vocab_size["targets"]) == sizes
    assert (hparams.input_space_id, hparams.target_space_id) == spaces
    assert problem.feature_info["targets"].encoder.vocab_size == sizes[1]


def test_packed_examples_hold_the_same_pairs(folders):
    packed = type("Packed", (Dogs,), {"packed_length": 16})
    folders.generate(packed())
    packs = folders.ids(packed(), "eval")
    assert len(packs) < 5 and max(len(pack["inputs"]) for pack in packs) <= 16
    assert folders.texts(packed(), "eval") == PAIRS[2::3]
    assert tensors(packed(), folders) == packs


def test_tensors_are_truncated_prepended_and_split(folders):
    folders.generate(Parity())
    zero = ord("0") + 2
    assert tensors(Parity(), folders)[1] == {"inputs": [zero + 1, 1], "targets": [1]}
    settings = {"max_input_seq_length": 1, "prepend_mode": "prepend_inputs_masked_attention"}
    assert tensors(Parity(), folders, **settings)[1]["targets"] == [zero + 1, 0, 1]
    assert tensors(Parity(), folders, "infer", **settings)[1]["partial_targets"] == [zero + 1, 0]

    folders.generate(TwoVocabularies())
    pieces = tensors(TwoVocabularies(), folders, max_input_seq_length=4, split_to_length=2)
    assert len(pieces) == 20 and {tuple(one["targets"]) for one in pieces} == {(2, 2), (1, 0)}


def test_classes_are_stored_as_indices_and_shown_as_names(folders):
    folders.generate(Parity())
    assert folders.texts(Parity()) == [("0", "even"), ("1", "odd"), ("2", "even")]
    assert "bleu" not in Parity().eval_metrics()
    with pytest.raises(UserError, match="Sample 2 of parity has the label 1"):
        folders.generate(type("OneClass", (Parity,), {"num_classes": 1})())


def test_several_texts_are_joined_for_a_class(folders):
    class Joined(Parity, text_problems.TextConcat2ClassProblem):
        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            yield {"inputs": ["a", "b"], "label": 1}

    folders.generate(Joined())
    assert folders.texts(Joined()) == [("a$b", "odd")]


def test_a_problem_with_its_own_generate_data(folders):
    class Own(Problem):
        name = "own"

        def generate_data(self, data_dir, tmp_dir, task_id=-1):
            generator_utils.generate_dataset_and_shuffle(
                [{"inputs": [5, 1], "targets": [6, 1], "weight": [0.5]}],
                self.training_filepaths(data_dir, 2, shuffled=False),
                [{"inputs": [7, 1], "targets": [8, 1]}],
                self.dev_filepaths(data_dir, 1, shuffled=False),
            )

    folders.generate(Own())
    assert folders.texts(Own()) == [("3", "4", [0.5])]
    assert tensors(Own(), folders) == [{"inputs": [7, 1], "targets": [8, 1]}]


def test_missing_hooks_and_texts_are_named(folders):
    with pytest.raises(UserError, match="Bare must define is_generate_per_split"):
        folders.generate(type("Bare", (text_problems.Text2TextProblem,), {"name": "bare"})())
    wrong = type(
        "Wrong", (Dogs,), {"generate_samples": lambda *_: [{"inputs": "a", "target": "b"}]}
    )
    with pytest.raises(UserError, match="no text under 'targets'"):
        folders.generate(wrong())


def test_tmpdir_skips_and_counts_empty_sides(folders, caplog):
    write_tmpdir(folders.tmp, "a b\n\nc\n", "x\ny\nz\n")
    folders.generate("text2text_tmpdir")
    assert folders.texts("text2text_tmpdir") == [("a b", "x"), ("c", "z")]
    assert "Skipped 2 empty on one side" in caplog.text


def test_tmpdir_tokens_follows_its_word_list(folders):
    write_tmpdir(folders.tmp, "a b\n", "c\n")
    for words, expected in [("a\nc\n", "a <UNK>"), ("a\nb\nc\n", "a b")]:
        (folders.tmp / "vocab.txt").write_text(words)
        folders.generate("text2text_tmpdir_tokens")
        assert folders.texts("text2text_tmpdir_tokens") == [(expected, "c")]


def test_an_unknown_token_is_named_with_its_line(folders):
    class Strict(text_problems.Text2textTmpdir):
        vocab_type = text_problems.VocabType.TOKEN

    write_tmpdir(folders.tmp, "a\n\na\n", "a\na\na zebra\n")
    with pytest.raises(UserError, match=f"{folders.data}/vocab.text2text_tmpdir.tokens does not"):
        folders.generate(Strict())
    (folders.data / "vocab.text2text_tmpdir.tokens").write_text("<pad>\n<EOS>\na\n")
    with pytest.raises(UserError, match=r"targets\.train\.txt, line 3: The token 'zebra'"):
        folders.generate(Strict())


class Listed(Dogs):
    vocab_type = text_problems.VocabType.TOKEN
    WORDS = "dogs\nHunde\n" + "".join(f"{n}\n" for n in range(10, 40))


class WritesItsList(Listed):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        with open(os.path.join(data_dir, self.vocab_filename), "w") as file:
            file.write(self.WORDS)
        return super().generate_samples(data_dir, tmp_dir, dataset_split)


@pytest.mark.parametrize("problem", [Listed, WritesItsList])
def test_a_problems_word_list_gets_its_reserved_entries(folders, problem):
    folders.data.mkdir()
    if problem is Listed:
        (folders.data / "vocab.dogs.tokens").write_text(Listed.WORDS)
    for _ in range(2):
        folders.generate(problem())
        assert (folders.data / "vocab.dogs.tokens").read_text() == "<pad>\n<EOS>\n" + Listed.WORDS
        assert {one["inputs"][1] for one in folders.ids(problem())} == {2}


def test_a_word_list_that_stored_examples_depend_on_keeps_its_ids(folders):
    earlier = WritesItsList()
    earlier.adds_reserved_tokens = False
    folders.generate(earlier)
    before = folders.snapshot()
    folders.generate(WritesItsList())
    assert folders.snapshot() == before
    assert {one["inputs"][1] for one in folders.ids(Listed())} == {0}


def test_class_and_tab_files(tmp_path):
    (tmp_path / "texts").write_text("good\tgut\nbad\n")
    (tmp_path / "labels").write_text("pos\nneq\n")
    texts, labels = str(tmp_path / "texts"), str(tmp_path / "labels")
    pairs = list(text_problems.text2text_txt_tab_iterator(texts))
    assert pairs == [{"inputs": "good", "targets": "gut"}]
    samples = text_problems.text2class_txt_iterator(texts, labels, ["neg", "pos"])
    assert next(samples)["label"] == 1
    with pytest.raises(UserError, match=r"line 2: the label 'neq'.*Did you mean neg"):
        next(samples)


def test_workers_give_the_same_ids_in_the_same_order(monkeypatch):
    monkeypatch.setattr(text_encoding, "BATCH_SAMPLES", 4)
    monkeypatch.setattr(encoding_workers, "BATCHES_BEFORE_WORKERS", 1)
    monkeypatch.setattr(encoding_workers, "_worker_count", lambda: 2)
    workers, start = [], encoding_workers._Worker
    monkeypatch.setattr(
        encoding_workers, "_Worker", lambda e: workers.append(start(e)) or workers[-1]
    )
    encoder = SubwordTextEncoder.build_from_generator(["dogs Hunde 12"], 50)
    samples = Dogs().generate_samples(None, None, "train")
    encoded = text_problems.text2text_generate_encoded(samples, encoder, inputs_prefix="ä ")
    assert list(encoded) == [
        {"inputs": [*encoder.encode(f"ä {inputs}"), 1], "targets": [*encoder.encode(targets), 1]}
        for inputs, targets in PAIRS
    ]
    assert len(workers) == 2
    for worker in workers:
        with pytest.raises(ChildProcessError):
            os.waitpid(worker._process.pid, os.WNOHANG)
