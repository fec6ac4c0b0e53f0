"""Has Tensor2Tensor 1.15.7 export a tiny model with random weights, for tests/serving/server.

Run it with the original's Python. The archive holds version 1, and what that answers to each of
some inputs on its own.
"""

import json
import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensor2tensor.bin import t2t_trainer
from tensor2tensor.serving import export

TARGET = Path(__file__).resolve().parents[1] / "tests/serving/server/original_export.tar.xz"
FLAGS = [
    "--problem=algorithmic_reverse_decimal40",
    "--model=transformer",
    "--hparams_set=transformer_base",
    "--hparams=hidden_size=8,filter_size=8,num_heads=2,num_hidden_layers=1,"
    "symbol_modality_num_shards=1,shared_embedding_and_softmax_weights=False",
    "--decode_hparams=beam_size=1,extra_length=30",  # Its greedy search runs past an EOS.
]


def write_checkpoint(folder):
    hparams = export.create_hparams()
    hparams.no_data_parallelism = True
    config = t2t_trainer.create_run_config(hparams)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.get_or_create_global_step()
        features = hparams.problem.serving_input_fn(hparams).features
        export.create_estimator(config, hparams).model_fn(features, None, "infer", config)
        session.run(tf.global_variables_initializer())
        random = np.random.RandomState(1)
        for weight in sorted(tf.trainable_variables(), key=lambda one: one.name):
            centre = float("layer_norm_scale" in weight.name)
            values = random.normal(centre, 0.5, weight.shape.as_list())
            if "softmax" in weight.name:  # The likely id 7 becomes the EOS, so that searches end.
                values[[1, 7]] = values[[7, 1]]
            weight.load(values, session)
        tf.train.Saver().save(session, str(folder / "model.ckpt"), 0)


def answers(version):
    random = np.random.RandomState(2)
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], str(version)).signature_def
        signature = signature["serving_default"]
        fetches = {key: signature.outputs[key].name for key in ("outputs", "scores")}
        for length in range(1, 13):
            ids = [*random.randint(2, 12, length).tolist(), 1]
            example = tf.train.Example()
            example.features.feature["inputs"].int64_list.value.extend(ids)
            feeds = {signature.inputs["input"].name: [example.SerializeToString()]}
            found = session.run(fetches, feeds)
            yield dict({key: value[0].tolist() for key, value in found.items()}, inputs=ids)


def main():
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)  # The graph records the paths that it is given.
        folder = Path()
        tf.flags.FLAGS(["export", *FLAGS, f"--output_dir={folder}", f"--data_dir={folder}"])
        write_checkpoint(folder)
        export.main(None)
        [version] = (folder / "export").iterdir()
        (folder / "expected.json").write_text(json.dumps(list(answers(version))))
        with tarfile.open(TARGET, "w:xz") as archive:
            archive.add(version, "1")
            archive.add(folder / "expected.json", "expected.json")


if __name__ == "__main__":
    main()
