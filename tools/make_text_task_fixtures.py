"""Records Tensor2Tensor's text data sets, its scorer, its regressor and its MultiProblem.

Run it with the original's Python, 3.7 with TensorFlow 1.15:

    python tools/make_text_task_fixtures.py
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from make_oracle_fixtures import FIXTURES, MODES, ROOT, TINY, add_noise, as_features, padded, save
from tensor2tensor.data_generators import algorithmic_math_two_variables, babi_qa
from tensor2tensor.layers import modalities
from tensor2tensor.utils import registry, trainer_lib, usr_dir

from tensor2tensor import models, problems  # noqa: F401

sys.path.insert(0, str(ROOT / "tests" / "data_generators"))
import text_layouts

FOLDER = FIXTURES / "text_tasks"
HPARAMS = TINY.replace("max_length=12", "max_length=32")
REWEIGHTED = ",multiproblem_reweight_label_loss=True,multiproblem_label_weight=0.8"
CUT = "multiproblem_max_input_length=2,multiproblem_max_target_length=1"
FIXED = "multiproblem_fixed_train_length=5"


def stored(pattern):
    for path in sorted(tf.gfile.Glob(pattern)):
        for record in tf.python_io.tf_record_iterator(path):
            features = tf.train.Example.FromString(record).features.feature
            yield {
                name: [*one.int64_list.value, *one.float_list.value]
                for name, one in features.items()
            }


def data_sets(data, raw):
    text_layouts.write_archives(raw)
    for archive in raw.glob("*gz"):
        with tarfile.open(str(archive)) as tar:
            tar.extractall(str(raw))
    # These two would download their archives even if they are there.
    babi_qa._prepare_babi_data = lambda tmp_dir, _: tmp_dir
    algorithmic_math_two_variables._download_mlu_data = lambda tmp_dir, _: tmp_dir
    digests = {}
    for name in text_layouts.PROBLEMS:
        problem = registry.problem(name)
        problem.generate_data(str(data), str(raw))
        digests[name] = {
            one["split"]: text_layouts.digest(stored(problem.filepattern(str(data), one["split"])))
            for one in problem.dataset_splits
        }
    return digests


def mend_multi_problem_loss():
    """MultiProblem calls the loss with the arguments of an earlier release, and fails."""
    plain = modalities.generic_loss

    def either(logits, targets, *rest, **named):
        if callable(rest[0]):
            return plain(logits, targets, rest[1], rest[2], rest[0])
        return plain(logits, targets, *rest, **named)

    modalities.generic_loss = either


def hparams_of(problem, data, changes=""):
    return trainer_lib.create_hparams("transformer_base", HPARAMS + changes, str(data), problem)


def dev_examples(problem, data, changes=""):
    with tf.Graph().as_default(), tf.Session() as session:
        hparams, examples = hparams_of(problem, data, changes), []
        dataset = hparams.problem.dataset(MODES.EVAL, str(data), hparams=hparams).take(72)
        following = dataset.make_one_shot_iterator().get_next()
        try:
            while True:
                example = session.run(following)
                sides = sorted({"inputs", "targets"} & set(example))
                examples.append({side: example[side].ravel().tolist() for side in sides})
        except tf.errors.OutOfRangeError:
            return sorted(examples, key=repr)


def run(model_name, problem, data, batch, compute, changes="", mode=MODES.EVAL):
    """The first call for a problem writes its checkpoint."""
    folder = FOLDER / problem
    with tf.Graph().as_default(), tf.Session() as session:
        hparams = hparams_of(problem, data, changes)
        features = as_features({name: rows for name, rows in batch.items() if name != "values"})
        features["target_space_id"] = tf.constant(hparams.problem_hparams.target_space_id)
        if "values" in batch:
            features["targets"] = tf.constant(batch["values"])[:, None, None]
        result = compute(registry.model(model_name)(hparams, mode), features)
        step = tf.train.get_or_create_global_step()
        if folder.exists():
            tf.train.Saver().restore(session, str(folder / "model.ckpt-0"))
        else:
            folder.mkdir()
            add_noise(session, np.random.RandomState(0))
            save(session, folder, 0, [step, *tf.trainable_variables()])
        return np.squeeze(session.run(result)).tolist()


def metrics(model_name, problem, data):
    hparams = hparams_of(problem, data)
    with tempfile.TemporaryDirectory() as scratch:
        hparams.add_hparam("model_dir", scratch)
        config = trainer_lib.create_run_config(model_name, model_dir=scratch)
        found = trainer_lib.create_estimator(model_name, hparams, config).evaluate(
            hparams.problem.make_estimator_input_fn(MODES.EVAL, hparams),
            checkpoint_path=str(FOLDER / problem / "model.ckpt-0"),
        )
    return {name: float(value) for name, value in found.items() if name != "global_step"}


def regressor(problem, data):
    examples = dev_examples(problem, data)

    def predictions(some):
        batch = {"inputs": padded([one["inputs"] for one in some])}
        batch["values"] = [one["targets"] for one in some]
        return run("transformer_regressor", problem, data, batch, lambda m, f: m(f)[0])

    chosen = examples[::8]
    return {
        "examples": text_layouts.digest(examples),
        "inputs": [one["inputs"] for one in chosen],
        "alone": [predictions([one]) for one in chosen],
        "metrics": metrics("transformer_regressor", problem, data),
    }


def scorer(problem, data):
    def score(example):
        batch = {side: [ids] for side, ids in example.items()}
        arguments = "transformer_scorer", problem, data, batch, lambda m, f: m.infer(f)["scores"]
        return run(*arguments, mode=MODES.PREDICT)

    return [dict(one, score=score(one)) for one in dev_examples(problem, data)[::8]]


def multi_problem(problem, data):
    examples = dev_examples(problem, data)
    batch = {"targets": padded([one["targets"] for one in examples[::7]])}

    def loss(changes):
        arguments = "transformer", problem, data, batch, lambda m, f: m(f)[1]["training"]
        return run(*arguments, changes=changes, mode=MODES.TRAIN)

    return {
        "examples": {
            changes: text_layouts.digest(dev_examples(problem, data, changes and "," + changes))
            for changes in ("", CUT, FIXED)
        },
        "batch": batch,
        "losses": {changes: loss(changes) for changes in ("", REWEIGHTED)},
        "metrics": metrics("transformer", problem, data),
    }


def main(data, raw):
    shutil.rmtree(str(FOLDER), ignore_errors=True)
    FOLDER.mkdir()
    usr_dir.import_usr_dir(str(ROOT / "tests" / "oracle" / "toy_problems"))
    recorded = {"hparams": HPARAMS, "data_sets": data_sets(data, raw)}
    for name in ("toy_tasks", "toy_dog_share", "toy_pet_shares"):
        registry.problem(name).generate_data(str(data), str(raw))
    recorded["regressors"] = {
        one: regressor(one, data) for one in ("toy_dog_share", "toy_pet_shares")
    }
    recorded["scorers"] = {one: scorer(one, data) for one in ("toy_first_word", "toy_text")}
    mend_multi_problem_loss()
    recorded["toy_tasks"] = multi_problem("toy_tasks", data)
    (FOLDER / "expected.json").write_text(json.dumps(recorded, sort_keys=True) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data_dir, tempfile.TemporaryDirectory() as tmp_dir:
        main(Path(data_dir), Path(tmp_dir))
