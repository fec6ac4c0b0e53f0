"""Decoding with a model that generates an image from another."""

import numpy as np
import pytest

import t2t
from t2t import registry
from t2t.bin import decoder
from t2t.data_generators import image_transforms
from t2t.data_generators.image_utils import ImageProblem
from t2t.errors import UserError
from t2t.io import images
from tests.tasks.images.runs import image, write_dev_split, write_images, write_run

TINY = (
    "hidden_size=8,filter_size=8,num_heads=2,num_encoder_layers=1,num_decoder_layers=1,"
    "query_shape=[2,4]"
)


class OldStyle(ImageProblem):
    """As Tensor2Tensor's problems of this kind were written."""

    stored_size = (32, 32)

    def dataset_filename(self):
        return "image_cifar10_plain"

    def hparams(self, defaults, model_hparams):
        defaults.modality = {"inputs": "identity", "targets": "identity"}
        defaults.vocab_size = {"inputs": 256, "targets": 256}

    def preprocess_example(self, example, mode, hparams):
        return image_transforms.super_resolution(example["inputs"], 2, 4)


@pytest.fixture(autouse=True)
def old_style(forget_usr_dirs):
    registry.register_problem(OldStyle)


def test_the_decoder_and_python_translate_alike(tmp_path, command):
    run = write_run(
        tmp_path / "run", "old_style", "img2img_transformer", "img2img_transformer2d_tiny", TINY
    )
    model, paths = t2t.load(run), write_images(tmp_path / "in", "a.png", "b.png")
    expected = model.translate(paths, seed=1)
    assert (
        expected.shape == (2, 4, 4, 3) and (model.translate(paths[::-1], seed=1) != expected).any()
    )
    assert model.translate([image(0, 2, 2)], num_samples=2).shape == (2, 4, 4, 3)
    with pytest.raises(UserError, match="Call its translate"):
        model.sample()

    flags = {"output_dir": run, "decode_to_file": tmp_path / "out"}
    rows, _ = command(decoder, decode_from_file=tmp_path / "in", decode_hparams="seed=1", **flags)
    assert [source for _, source in rows] == paths
    np.testing.assert_equal([images.read(path) for path, _ in rows], expected)
    write_dev_split(tmp_path, [0, 1, 2])
    assert len(command(decoder, data_dir=tmp_path, **flags)[0]) == 3


def test_an_unconditional_model_completes_such_a_problems_targets(tmp_path):
    changes = f"{TINY},unconditional=True"
    run = write_run(
        tmp_path, "img2img_cifar10", "imagetransformer2d", "imagetransformer2d_tiny", changes
    )
    model = t2t.load(run)
    assert model.classes == []
    np.testing.assert_equal(model.as_target(image(0)), image(0))
