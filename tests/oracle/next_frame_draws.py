"""The weights and clips that tools/make_next_frame_fixtures.py and its test both draw.

It runs on Python 3.7 too.
"""

import zlib

import numpy as np

FRAME_SHAPE = 19, 22, 3  # The sides turn odd at different levels.
SIZES = {"action": 4, "reward": 3}
STEP = 19_000
# What stands in for every random draw.
UNIFORM, NORMAL = 0.5, 0.7


def weight(name, shape):
    """The original's two tables of actions are made equal, since t2t has one."""
    if "_emb/weights" in name:
        name = name.rpartition("/")[2]
    values = np.random.RandomState(zlib.crc32(name.encode())).randn(*shape).astype("float32")
    if name.endswith(("scale", "gamma")):
        return 1 + 0.2 * values
    return values * (np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.2)


def batch(is_game):
    draw = np.random.RandomState(0)
    features = {
        name: draw.randint(256, size=(2, 2, *FRAME_SHAPE)) for name in ("inputs", "targets")
    }
    for name, size in SIZES.items() if is_game else ():
        for side in ("input_", "target_"):
            features[side + name] = draw.randint(size, size=(2, 2, 1))
    return {name: values.astype("int32") for name, values in features.items()}
