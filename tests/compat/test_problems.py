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


@pytest.mark.parametrize("hook", ["dataset", "input_fn", "preprocess"])
def test_training_refuses_an_ignored_override_of_the_input_pipeline(load, tmp_path, capsys, hook):
    from t2t.bin import trainer

    load(OVERRIDING.format(f"vocab_type = 'character'; {hook} = lambda self, mode, *more: None"))
    flags = ["--problem=overriding", f"--data_dir={tmp_path}", f"--tmp_dir={tmp_path}"]
    assert datagen.COMMAND.main(flags) == 0
    flags += ["--model=transformer", "--hparams_set=transformer_tiny", "--train_steps=1"]
    assert trainer.COMMAND.main([*flags, f"--output_dir={tmp_path}/run", "--noxla_compile"]) == 2
    assert f"defines {hook}, which t2t ignores" in capsys.readouterr().err


def test_tensor_helpers():
    labels = np.array([[3, 0]])
    assert common_layers.weights_nonzero(labels).numpy().tolist() == [[1, 0]]
    assert common_layers.weights_all(labels).numpy().tolist() == [[1, 1]]
    logits, padded = common_layers.pad_with_zeros(np.ones((1, 3, 5)), labels)
    assert (common_layers.shape_list(logits), padded.numpy().tolist()) == ([1, 3, 5], [[3, 0, 0]])
    assert common_layers.pad_to_same_length(labels, padded, 4)[0].shape == (1, 4)
