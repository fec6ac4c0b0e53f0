"""`img2img_folder`: super-resolution of the user's own images."""

from t2t import registry
from t2t.data_generators import image_transforms
from t2t.data_generators.image_utils import Image2ImageProblem
from t2t.data_generators.own_files.image_folder import ImageFolder
from t2t.hparams import HParams
from t2t.tensors import Features

_FACTOR = 4


@registry.register_problem
class Img2imgFolder(Image2ImageProblem, ImageFolder):
    """From a quarter of `img_len` pixels to `img_len`, on the data of `image_folder`."""

    default_model = "img2img_transformer"
    default_hparams_set = "img2img_transformer2d_tiny"

    def dataset_filename(self) -> str:
        return "image_folder"

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        side = hparams.get("img_len") or min(example["inputs"].shape[:2])
        square = image_transforms.center_square(example["inputs"], side)
        return image_transforms.super_resolution(square, max(side // _FACTOR, 1), side)
