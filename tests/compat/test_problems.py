"""Problems in the styles of public usr_dirs, from datagen to examples."""

import tarfile

import numpy as np
import pytest

from t2t import registry
from t2t.bin import datagen
from t2t.compat import common_layers
from t2t.data_generators.generation import generate
from t2t.hparams import HParams


def generated(name, tmp_path, mode="eval"):
    generate(registry.problem(name), str(tmp_path / "data"), str(tmp_path))
    problem = registry.problem(name)
    examples = problem.dataset(mode, str(tmp_path / "data")).as_numpy_iterator()
    return problem, [{key: value.tolist() for key, value in one.items()} for one in examples]


def test_a_problem_with_all_hooks_and_its_own_encoder(load, tmp_path):
    load("""
        from __future__ import absolute_import, division, print_function
        import os
        import six
        from six.moves import range
        import tensorflow as tf
        from tensor2tensor.data_generators import generator_utils, problem, text_encoder
        from tensor2tensor.layers import modalities
        from tensor2tensor.utils import contrib, metrics, mlperf_log, registry

        class Letters(text_encoder.TextEncoder):
            vocab_size = 28
            def encode(self, s):
                return [ord(c) - ord("a") + self._num_reserved_ids for c in s]

        @registry.register_problem()
        class Words(problem.Problem):
            def feature_encoders(self, data_dir):
                return {"inputs": Letters(), "targets": Letters()}

            def generator(self, path):
                with tf.gfile.GFile(path) as f:
                    for line in f:
                        ids = Letters().encode(line.strip())
                        yield {"inputs": ids, "targets": ids[::-1], "weight": [0.5]}

            def generate_data(self, data_dir, tmp_dir, task_id=-1):
                mlperf_log.transformer_print(key=mlperf_log.INPUT_ORDER)
                path = os.path.join(tmp_dir, "words")
                generator_utils.generate_dataset_and_shuffle(
                    self.generator(path), self.training_filepaths(data_dir, 1, shuffled=False),
                    self.generator(path), self.dev_filepaths(data_dir, 1, shuffled=False))

            def hparams(self, defaults, unused_model_hparams):
                p = defaults
                p.modality = {k: modalities.ModalityType.SYMBOL for k in self._encoders}
                p.vocab_size = {k: e.vocab_size for k, e in six.iteritems(self._encoders)}
                p.input_space_id = problem.SpaceID.EN_CHR

            def example_reading_spec(self):
                fields = {"inputs": tf.VarLenFeature(tf.int64),
                          "targets": tf.VarLenFeature(tf.int64),
                          "weight": tf.FixedLenFeature([1], tf.float32)}
                return fields, {
                    "inputs": tf.contrib.slim.tfexample_decoder.Tensor("inputs"),
                    "targets": contrib.slim().tfexample_decoder.Tensor("targets"),
                    "weight": contrib.slim().tfexample_decoder.Tensor("weight", shape=[1, 1])}

            def preprocess_example(self, example, mode, hparams):
                if mode == tf.estimator.ModeKeys.EVAL and tf.size(example["inputs"]) > 2:
                    example["inputs"] = example["inputs"][:2]
                example["length"] = tf.to_int32(tf.reduce_sum(
                    tf.ones_like(example["targets"]), keep_dims=True))
                return problem.preprocess_example_common(example, mode, hparams)

            def eval_metrics(self):
                return [metrics.Metrics.ACC_PER_SEQ]
    """)
    (tmp_path / "words").write_bytes(b"abc\r\n")
    problem, examples = generated("words", tmp_path)
    assert examples == [{"inputs": [2, 3], "targets": [4, 3, 2], "weight": [[0.5]], "length": [3]}]
    assert problem.get_hparams(HParams()).vocab_size == {"inputs": 28, "targets": 28}


def test_a_translation_problem_with_two_vocabularies(load, tmp_path):
    load("""
        import tensorflow.compat.v1 as tf
        from tensor2tensor.data_generators import generator_utils, text_problems, translate
        from tensor2tensor.utils import registry

        FLAGS = tf.flags.FLAGS
        # The archive lies in tmp_dir, so nothing is fetched.
        _DATASETS = [["http://127.0.0.1:1/corpus.tgz", ("corpus.en", "corpus.xx")]]

        @registry.register_problem
        class TranslateEnxx(translate.TranslateProblem):
            @property
            def dataset_splits(self):
                return [{"split": translate.problem.DatasetSplit.TRAIN, "shards": 1},
                        {"split": translate.problem.DatasetSplit.EVAL, "shards": 1}]

            def generate_encoded_samples(self, data_dir, tmp_dir, dataset_split):
                vocabularies = [
                    generator_utils.get_or_generate_vocab(
                        data_dir, tmp_dir, "vocab.%d" % side, 100,
                        [[item[0], [item[1][side]]] for item in _DATASETS], file_byte_budget=1e8)
                    for side in (0, 1)]
                path = translate.compile_data(tmp_dir, _DATASETS, "enxx_%s" % dataset_split)
                return text_problems.text2text_generate_encoded(
                    text_problems.text2text_txt_iterator(path + ".lang1", path + ".lang2"),
                    *vocabularies)

            def feature_encoders(self, data_dir):
                return {name: translate.text_encoder.SubwordTextEncoder(
                            translate.os.path.join(data_dir, "vocab.%d" % side))
                        for side, name in enumerate(["inputs", "targets"])}
    """)
    with tarfile.open(tmp_path / "corpus.tgz", "w:gz") as archive:
        for name, text in {"corpus.en": "A dog.\n", "corpus.xx": "Ein Hund.\n"}.items():
            (tmp_path / "text").write_text(text)
            archive.add(tmp_path / "text", name)
    problem, [example] = generated("translate_enxx_rev", tmp_path)
    encoders = problem.get_hparams().vocabulary
    texts = {name: encoders[name].decode(ids[:-1]) for name, ids in example.items()}
    assert texts == {"inputs": "Ein Hund.", "targets": "A dog."}


def test_a_built_in_base_and_obsolete_overrides(load, tmp_path, caplog):
    load("""
        from tensor2tensor.data_generators import text_problems
        from tensor2tensor.utils import registry

        @registry.register_problem("pairs")
        class MyPairs(text_problems.Text2textTmpdir):
            TRAIN_FILES = EVAL_FILES = ("a", "b")
            approx_vocab_size = 64
            dataset_splits = [{"split": "train", "shards": 1}, {"split": "eval", "shards": 1}]

            @property
            def targeted_vocab_size(self):
                return 2**13

            def generator(self, data_dir, tmp_dir, train):
                raise AssertionError
    """)
    assert not caplog.records
    (tmp_path / "a").write_text("one\ntwo\n")
    (tmp_path / "b").write_text("eins\nzwei\n")
    problem, examples = generated("pairs", tmp_path)
    assert len(examples) == 2 and problem.vocab_filename == "vocab.pairs.64.subwords"
    first, second = (record.message for record in caplog.records if "ignores" in record.message)
    assert "MyPairs defines generator" in first and "generate_samples" in first
    assert "targeted_vocab_size" in second and "approx_vocab_size" in second
    assert registry.problem("text2text_tmpdir").name == "text2text_tmpdir"


OVERRIDING = """
    from tensor2tensor.data_generators import text_problems
    from tensor2tensor.utils import registry

    @registry.register_problem
    class Overriding(text_problems.Text2TextProblem):
        is_generate_per_split = True
        dataset_splits = [{{"split": "train", "shards": 1}}, {{"split": "eval", "shards": 1}}]
        {}

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            yield {{"inputs": "one " + dataset_split, "targets": "eins"}}
"""


@pytest.mark.parametrize(
    ("override", "instead"),
    [
        ("is_character_level = True", "vocab_type"),
        ("use_subword_tokenizer = False", "vocab_type"),
        ("targeted_vocab_size = 100", "approx_vocab_size"),
        ("vocab_file = 'words'", "vocab_filename"),
        ("is_character_level = False; num_shards = 3; approx_vocab_size = 50", None),
    ],
)
def test_datagen_refuses_an_ignored_override_that_asks_for_other_data(
    load, tmp_path, capsys, override, instead
):
    load(OVERRIDING.format(override))
    (tmp_path / "words").write_text("one\n")
    flags = ["--problem=overriding", f"--data_dir={tmp_path}", f"--tmp_dir={tmp_path}"]
    assert datagen.COMMAND.main(flags) == (2 if instead else 0)
    assert not instead or f"Define {instead} in its place" in capsys.readouterr().err


@pytest.mark.parametrize("hook", ["input_fn", "make_estimator_input_fn"])
def test_training_refuses_an_ignored_override_of_the_input_pipeline(load, tmp_path, capsys, hook):
    from t2t.bin import trainer

    load(OVERRIDING.format(f"vocab_type = 'character'; {hook} = lambda self, mode, *more: None"))
    flags = ["--problem=overriding", f"--data_dir={tmp_path}", f"--tmp_dir={tmp_path}"]
    assert datagen.COMMAND.main(flags) == 0
    flags += ["--model=transformer", "--hparams_set=transformer_tiny", "--train_steps=1"]
    assert trainer.COMMAND.main([*flags, f"--output_dir={tmp_path}/run", "--noxla_compile"]) == 2
    assert f"defines {hook}, which t2t ignores" in capsys.readouterr().err


READING = """
    import tensorflow as tf
    from tensor2tensor.data_generators import text_problems
    from tensor2tensor.utils import registry

    class Letters(text_problems.Text2TextProblem):
        is_generate_per_split = True
        vocab_type = "character"
        dataset_splits = [{"split": "train", "shards": 1}, {"split": "eval", "shards": 1}]

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return [{"inputs": text, "targets": text.upper()} for text in ("a", "bb")]

    def is_short(example):
        return tf.size(example["inputs"]) < 3

    @registry.register_problem
    class OwnPreprocess(Letters):
        def preprocess(self, dataset, mode, hparams):
            return super().preprocess(dataset, mode, hparams).filter(is_short)

    @registry.register_problem
    class OwnDataset(Letters):
        def dataset(self, *args, **kwargs):
            return super().dataset(*args, **kwargs).filter(is_short)

    @registry.register_problem
    class WithoutShards(Letters):
        def generate_data(self, data_dir, tmp_dir, task_id=-1):
            pass

        def dataset(self, mode, **kwargs):
            pair = tf.data.Dataset.from_tensors({"inputs": [99, 1], "targets": [67, 1]})
            return pair.map(self.maybe_reverse_and_copy)
"""


@pytest.mark.parametrize("name", ["own_preprocess", "own_dataset", "without_shards"])
def test_training_and_evaluation_read_through_the_problems_overrides(load, tmp_path, name):
    from t2t.data_generators.task import Task
    from t2t.pipeline.batches import Shapes, TrainingBatches
    from t2t.pipeline.evaluation import EvaluationBatches
    from t2t.pipeline.examples import Split

    load(READING)
    generate(registry.problem(name), str(tmp_path), str(tmp_path))
    problem = registry.problem(f"{name}_rev")
    hparams = registry.hparams("transformer_test").replace(batch_size=16)
    task = Task.of(problem, hparams)
    train, dev = (Split(problem, task, hparams, str(tmp_path), one) for one in ("train", "eval"))
    stream = TrainingBatches(train, 1, may_pack=False, shapes=Shapes.MANY).stream()
    batches = [*stream.take(2), *EvaluationBatches(dev)]
    stream.close()
    rows = np.concatenate([np.hstack([one["inputs"], one["targets"]]) for one in batches])
    assert np.unique(rows, axis=0).tolist() == [[67, 1, 99, 1]]


def test_dataset_draws_by_the_weights_of_the_corpora(tmp_path):
    import t2t

    for word, count in (("big", 900), ("small", 100)):
        lines = (f"{word} {n}\t{word} {n} out\n" for n in range(count))
        (tmp_path / f"{word}.tsv").write_text("".join(lines))
    corpora = [tmp_path / "big.tsv", tmp_path / "small.tsv"]
    t2t.datagen(problem="parallel_text", data_dir=tmp_path, pairs=corpora, corpus_weights=[1, 3])
    problem = registry.problem("parallel_text")

    def texts(mode, **options):
        examples = problem.dataset(mode, str(tmp_path), **options).as_numpy_iterator()
        return [problem.feature_info["inputs"].encoder.decode(one["inputs"]) for one in examples]

    drawn, stored = texts("train", shuffle_files=False), texts("eval", dataset_split="train")
    assert len(drawn) == len(stored) == len(set(stored))
    assert np.mean(["small" in one for one in drawn]) == pytest.approx(0.75, abs=0.06)


BESIDE = """
    import argparse, os
    from tensor2tensor.data_generators import text_problems
    from tensor2tensor.utils import registry

    parser = argparse.ArgumentParser()
    parser.add_argument("--data_size", type=int)
    parser.add_argument("--vocab_size", type=int)
    parser.add_argument("-l", "--label")

    @registry.register_problem
    class Beside(text_problems.Text2TextProblem):
        is_generate_per_split = True
        vocab_type = "character"
        dataset_splits = [{"split": "train", "shards": 1}, {"split": "eval", "shards": 1}]

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            own, _ = parser.parse_known_args()
            os.makedirs(os.path.join(os.path.dirname(data_dir), "cache"), exist_ok=True)
            with open(os.path.join(data_dir, "..", "..", "raw", os.path.basename(data_dir))) as f:
                return [{"inputs": f.read(), "targets": own.label}] * own.data_size
"""


def test_a_problem_reads_its_own_flags_and_the_files_beside_data_dir(
    write_usr_dir, tmp_path, monkeypatch, capsys
):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/one").write_text("a")
    data_dir = tmp_path / "data/one"

    def run(*more):
        flags = [f"--t2t-usr-dir={write_usr_dir(BESIDE)}", "--problem=beside", *more]
        monkeypatch.setattr("sys.argv", ["t2t-datagen", *flags, f"--data_dir={data_dir}"])
        return datagen.COMMAND.main(), capsys.readouterr().err

    status, log = run("--data_size=2", "-l", "b", "--vocab_size", "9", "--xyzzy=1", " ")
    assert status == 0 and "no flag --xyzzy" in log and "data_size" not in log
    examples = registry.problem("beside").dataset("eval", str(data_dir)).as_numpy_iterator()
    assert [(*one["inputs"], *one["targets"]) for one in examples] == [(99, 1, 100, 1)] * 2
    assert sorted(path.name for path in data_dir.parent.iterdir()) == ["cache", "one"]
    assert (tmp_path / "raw/one").read_text() == "a" and not list(data_dir.glob(".*.staging"))
    for mistake, message in {
        "--random_sed=1": "Did you mean --random_seed",
        "--data_sise=1": "Did you mean --data_size",
        "stray": "Unexpected argument 'stray'",
    }.items():
        status, log = run("--data_size=2", mistake)
        assert status == 2 and message in log


def test_parse_values():
    from tensor2tensor.utils.hparam import parse_values

    assert parse_values("a=1,b=[2],c=x", {"a": float, "b": int}, ignore_unknown=True) == {
        "a": 1.0,
        "b": [2],
    }
    with pytest.raises(ValueError, match="Unknown hparam c"):
        parse_values("a=1,c=x", {"a": int})


def test_tensor_helpers():
    labels = np.array([[3, 0]])
    assert common_layers.weights_nonzero(labels).numpy().tolist() == [[1, 0]]
    assert common_layers.weights_all(labels).numpy().tolist() == [[1, 1]]
    logits, padded = common_layers.pad_with_zeros(np.ones((1, 3, 5)), labels)
    assert (common_layers.shape_list(logits), padded.numpy().tolist()) == ([1, 3, 5], [[3, 0, 0]])
    assert common_layers.pad_to_same_length(labels, padded, 4)[0].shape == (1, 4)
