"""Records Tensor2Tensor 1.15.7's video data, for tests/oracle/test_video_data.py.

Run it with the original's Python, 3.7 with TensorFlow 1.15, and matplotlib 3.2.
"""

import shutil
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensor2tensor.data_generators import problem, video_generated
from tensor2tensor.utils import registry, usr_dir

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "oracle" / "fixtures" / "video_data"


def windows(data_dir, **changes):
    hparams = problem.default_model_hparams()
    for key, value in dict(changes, video_num_input_frames=2, video_num_target_frames=1).items():
        hparams.add_hparam(key, value)
    examples = registry.problem("old_clips").dataset(
        "train", data_dir, shuffle_files=False, hparams=hparams
    )
    with tf.Session() as session:
        return session.run(tf.data.make_one_shot_iterator(examples.batch(100)).get_next())


def main():
    usr_dir.import_usr_dir(str(FIXTURES / "old_clips"))
    data = FIXTURES / "data"
    shutil.rmtree(data, ignore_errors=True)
    data.mkdir()
    registry.problem("old_clips").generate_data(str(data), "")
    resized = windows(str(data), preprocess_resize_frames=[4, 5])["targets"]
    np.savez_compressed(FIXTURES / "windows.npz", resized=resized, **windows(str(data)))

    np.random.seed(7)
    draw = video_generated.VideoStochasticShapes10k().generate_stochastic_shape_instance
    np.savez_compressed(FIXTURES / "shapes.npz", videos=[list(draw()) for _ in range(24)])


if __name__ == "__main__":
    main()
