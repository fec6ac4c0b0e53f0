"""Records what Tensor2Tensor 1.15.7's EPVA computes, for tests/oracle/test_epva.py.

Run it with the original's Python, 3.7 with TensorFlow 1.15. The network has its full size, so
the fixture holds no weights: both sides draw each one from its name in t2t.
"""

import functools
import json
import re
import zlib
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from tensor2tensor.layers import common_video  # isort: skip
from tensor2tensor.models.video import epva, epva_params

FIXTURE = Path(__file__).resolve().parents[1] / "tests" / "oracle" / "fixtures" / "epva.json"
# t2t's names of each scope's layers of a kind, in the order of TensorFlow's numbers.
LAYERS = {
    "encoder/dense": ["encoder/code"],
    "predict/dense": ["predictor/entry", "predictor/exit"],
    "predict/lstm_cell": [f"predictor/lstm_{n}" for n in range(21)],
    "predict/LayerNorm": [f"predictor/norm_{n}" for n in range(0, 21, 2)],
    "van_enc/dense": ["van/code/unfold"],
    "van_enc/LayerNorm": ["van/code/norm", "van/code/chain/norm_0", "van/code/chain/norm_2"],
    "van_enc/conv2d_transpose": [f"van/code/chain/conv_{n}" for n in range(4)],
    "van_image_enc/conv2d": [
        "van/picture/entry",
        *(f"van/picture/stage_{stage}/conv_{n}" for stage in range(3) for n in range(stage + 1)),
    ],
    "van_image_enc/LayerNorm": [f"van/picture/norm_{n}" for n in range(3)],
    "analogy_computation/conv2d": [
        "van/difference",
        "van/analogy/entry",
        *(f"van/analogy/chain/conv_{n}" for n in range(3)),
    ],
    "analogy_computation/LayerNorm": ["van/analogy/chain/norm_0"],
    "van_dec/conv2d_transpose": [
        *(f"van/decoder/chain/conv_{n}" for n in range(6)),
        "van/decoder/exit",
    ],
    "van_dec/LayerNorm": [f"van/decoder/chain/norm_{n}" for n in (0, 2, 4)],
}
WEIGHTS = {"gamma": "scale", "beta": "bias", "weights": "kernel", "biases": "bias"}
OF_LSTM = {
    "kernel": "gates/kernel",
    "bias": "gates/bias",
    "w_f_diag": "peep_keep",
    "w_i_diag": "peep_admit",
    "w_o_diag": "peep_show",
}
DOUBLING = r"van/(code/chain/conv_1|decoder/chain/conv_[035])/"


def t2t_name(name):
    if name.endswith("back_connect_init"):
        return "predictor/first_feedback"
    vgg = re.search(r"conv(\d)_(\d)/(\w+)$", name)
    if vgg:
        stage, number, weight = vgg.groups()
        return f"encoder/stage_{int(stage) - 1}/conv_{int(number) - 1}/{WEIGHTS[weight]}"
    kind, number, weight = re.search(f"({'|'.join(LAYERS)})(?:_(\\d+))?/(.+)", name).groups()
    weights = OF_LSTM if kind.endswith("lstm_cell") else WEIGHTS
    return f"{LAYERS[kind][int(number or 0)]}/{weights.get(weight, weight)}"


def drawn(name, shape):
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if name.endswith("kernel"):
        return noise * (0.02 if name == "encoder/code/kernel" else 2) / np.prod(shape[:-1]) ** 0.5
    return 0.3 * noise + name.endswith("scale")


def value_of(variable):
    name, shape = t2t_name(variable.op.name), variable.shape.as_list()
    if "transpose" in variable.op.name and len(shape) == 4 and not re.match(DOUBLING, name):
        # Without a stride, a transposed convolution is a plain one with its kernel turned.
        return drawn(name, (3, 3, shape[3], shape[2]))[::-1, ::-1].swapaxes(2, 3)
    return drawn(name, shape)


def without_padding():
    """VGG's dense layers, which EPVA never read, made it pad each frame to 224 pixels."""
    convolve = epva.vgg.layers.conv2d

    @functools.wraps(convolve)
    def unless_dense(x, *arguments, **options):
        return x if options["scope"].startswith("fc") else convolve(x, *arguments, **options)

    epva.VGG_IMAGE_SIZE = 64
    epva.vgg.vgg_16 = functools.partial(epva.vgg.vgg_16, spatial_squeeze=False)
    epva.vgg.layers.conv2d = unless_dense


def record():
    draw = np.random.RandomState(0)
    frames, actions = draw.randint(256, size=(4, 1, 64, 64, 3)) / 255, draw.randn(4, 1, 64)
    frames, actions = (tf.unstack(tf.constant(one, tf.float32)) for one in (frames, actions))
    hparams = epva_params.next_frame_epva().parse("enc_keep_prob=1,van_keep_prob=1")
    codes, predicted, foreseen, redrawn = epva.construct_model(frames, actions, 2, hparams, False)
    wanted = {
        "codes": tf.concat(codes, 0),
        "predicted_codes": tf.concat(predicted, 0),
        "predicted_frames": tf.concat(foreseen[1:], 0)[:, ::9, ::9],
        "code_loss": epva.calc_loss_psnr(codes[1:], predicted, "codes")[0],
        "frame_loss": epva.calc_loss_psnr(redrawn, frames[1:], "frames")[0],
    }
    variables = tf.global_variables()
    with tf.Session() as session:
        values = {one.initializer.inputs[1]: value_of(one) for one in variables}
        session.run([one.initializer for one in variables], values)
        found = session.run(wanted)
    found = {name: np.round(np.float64(value), 6).tolist() for name, value in found.items()}
    return dict(found, names={one.op.name: t2t_name(one.op.name) for one in variables})


if __name__ == "__main__":
    without_padding()
    common_video.lstm_cell = functools.partial(common_video.lstm_cell, cell_clip=None)
    FIXTURE.write_text(json.dumps(record()) + "\n")
