"""Records what Tensor2Tensor 1.15.7 does with speech, for tests/oracle/test_speech.py.

Run it with the original's Python, 3.7 with TensorFlow 1.15. The archive holds a dev shard, its
filterbanks under two settings, and a tiny run with its logits and losses.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from tensor2tensor import models, problems  # noqa: F401  # isort: skip
from tensor2tensor.data_generators import generator_utils
from tensor2tensor.utils import registry, trainer_lib

ARCHIVE = Path(__file__).resolve().parents[1] / "tests" / "oracle" / "fixtures" / "speech"
PROBLEM = "librispeech_clean_small"
UTTERANCES = {"A B": 1601, "IT'S": 2450, "NO": 700}  # With their numbers of samples.
# With dither, the original's values are random.
FILTERBANKS = {
    "default": {"audio_dither": 0.0},
    "other": {
        "audio_add_delta_deltas": False,
        "audio_dither": 0.0,
        "audio_frame_length": 20.1,
        "audio_frame_step": 7.0,
        "audio_lower_edge_hertz": 125.0,
        "audio_num_mel_bins": 13,
        "audio_preemphasis": 0.0,
        "audio_upper_edge_hertz": 3800.0,
        "num_zeropad_frames": 2,
    },
}
# The longest recording loses some of its frames of zeros to max_input_seq_length.
TINY = (
    "hidden_size=8,filter_size=8,num_encoder_layers=1,num_decoder_layers=1,conv_first_kernel=3,"
    "max_input_seq_length=22,symbol_modality_num_shards=2"
)
AUDIO = {"audio_dither": 0.0, "audio_num_mel_bins": 12, "num_zeropad_frames": 9}
PERIOD = 211  # Weights repeat after so many values, so that the convolutions compress.


def write_shard(folder):
    draw, encoder = np.random.RandomState(0), registry.problem(PROBLEM).feature_encoders(None)
    records = []
    for text, length in UTTERANCES.items():
        sound = np.sin(np.arange(length) ** 2 / length) * 20 + draw.randn(length) * 2
        sound[length // 3 : length // 3 + 500] = 0  # Silence reaches the floor of the logarithm.
        waveform = (sound.round() / 64).tolist()
        records.append({"waveforms": waveform, "targets": encoder["targets"].encode(text)})
    generator_utils.generate_files(records, [f"{folder}/{PROBLEM}-dev-00000-of-00001"])


def settings(folder, audio, changes=""):
    hparams = trainer_lib.create_hparams("transformer_librispeech", changes, folder, PROBLEM)
    return hparams.override_from_dict(audio)


def examples(folder, hparams):
    with tf.Graph().as_default(), tf.Session() as session:
        dataset = hparams.problem.dataset("eval", folder, hparams=hparams, shuffle_files=False)
        one = dataset.make_one_shot_iterator().get_next()
        return [session.run(one) for _ in UTTERANCES]


def record_run(folder):
    hparams = settings(folder, AUDIO, TINY)
    Path(folder, "hparams.json").write_text(hparams.to_json())
    stored, draw = examples(folder, hparams), np.random.RandomState(1)
    inputs = tf.placeholder(tf.float32, [1, None, AUDIO["audio_num_mel_bins"], 3])
    targets = tf.placeholder(tf.int32, [1, None, 1, 1])
    tf.train.get_or_create_global_step()
    model = registry.model("transformer")(hparams, "eval", hparams.problem_hparams)
    logits, losses = model({"inputs": inputs, "targets": targets})
    found = {"logits": [], "losses": []}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for weight in tf.trainable_variables():
            values = np.resize(draw.randint(-32, 33, PERIOD) / 64, weight.shape.as_list())
            weight.load(values + weight.op.name.endswith("scale"), session)
        tf.train.Saver().save(
            session, f"{folder}/model.ckpt", 0, write_meta_graph=False, write_state=False
        )
        for one in stored:
            feed = {inputs: one["inputs"][None], targets: one["targets"].reshape(1, -1, 1, 1)}
            values, loss = session.run([logits, losses["training"]], feed)
            found["logits"].append(values[0, :, 0, 0, :32].tolist())
            found["losses"].append(float(loss))
    Path(folder, "expected.json").write_text(json.dumps(found))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_shard(scratch)
        for name, audio in FILTERBANKS.items():
            first = examples(scratch, settings(scratch, audio))[0]["inputs"]
            np.savez(f"{scratch}/{name}", inputs=first, hparams=json.dumps(audio))
        record_run(scratch)
        saved = json.loads(Path(scratch, "hparams.json").read_text())
        Path(scratch, "hparams.json").write_text(json.dumps({**saved, "data_dir": ""}))
        shutil.make_archive(str(ARCHIVE), "xztar", scratch, owner="root", group="root")
