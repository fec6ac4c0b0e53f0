"""A problem with images, as it was written for Tensor2Tensor."""

import json

import pytest

from t2t.bin import trainer

OLD_PROBLEM = """
import numpy as np
import tensorflow as tf
from tensor2tensor.data_generators import image_utils, mnist, text_encoder
from tensor2tensor.models import resnet
from tensor2tensor.utils import registry

assert issubclass(mnist.ImageMnist, image_utils.ImageProblem) and resnet.resnet_base().layer_sizes
assert text_encoder.ImageEncoder(channels=1).vocab_size == 256


@registry.register_problem
class Halves(image_utils.Image2ClassProblem):
    is_small, num_classes, train_shards = True, 2, 1

    def generator(self, data_dir, tmp_dir, is_training):
        images = np.zeros((8, 8, 8, 3), "uint8")
        images[::2, :4] = images[1::2, 4:] = 200
        return image_utils.image_generator(list(images), [0, 1] * 4)

    def example_reading_spec(self):
        fields, decoders = super(Halves, self).example_reading_spec()
        decoders["inputs"] = tf.contrib.slim.tfexample_decoder.Image(channels=3)
        return fields, decoders

    def preprocess_example(self, example, mode, unused_hparams):
        example["inputs"].set_shape([8, 8, 3])
        small = image_utils.make_multiscale(example["inputs"], [4], tf.image.ResizeMethod.AREA)[0]
        example["inputs"] = tf.image.per_image_standardization(tf.to_float(small))
        return example
"""


@pytest.mark.slow
@pytest.mark.usefixtures("forget_usr_dirs")
def test_an_old_problem_is_generated_and_learned(tmp_path, capsys):
    (tmp_path / "old_images").mkdir()
    (tmp_path / "old_images/__init__.py").write_text(OLD_PROBLEM)
    flags = {
        "t2t_usr_dir": tmp_path / "old_images",
        "problem": "halves",
        "model": "basic_fc_relu",
        "hparams_set": "basic_fc_small",
        "hparams": "batch_size=4,learning_rate_warmup_steps=0,learning_rate=1",
        "generate_data": True,
        "train_steps": 10,
        **{name: tmp_path / name for name in ("data_dir", "tmp_dir", "output_dir")},
    }
    status = trainer.COMMAND.main([f"--{name}={value}" for name, value in flags.items()])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    assert json.loads(printed.out.splitlines()[-1])["accuracy"] == 1
