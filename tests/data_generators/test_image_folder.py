import base64
import collections
import json
import shutil
import unicodedata

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from t2t import registry, settings
from t2t.bin import datagen, trainer
from t2t.data_generators import inspection
from t2t.data_generators.task import Task
from t2t.io import images
from tests.models.images import stripes


def draw(folder, count, shape=(12, 18, 3), ending=".png", seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng([seed, *folder.name.encode(), *shape])
    for number in range(count):
        Image.fromarray(random.integers(256, size=shape, dtype="uint8")).save(
            folder / f"{number}{ending}"
        )


class Images:
    def __init__(self, root, capsys):
        self.source, self.data, self._capsys = root / "images", root / "data", capsys

    def generate(self, *flags, status=0):
        usual = ["--problem=image_folder", f"--data_dir={self.data}", f"--source={self.source}"]
        found, log = datagen.COMMAND.main([*usual, *flags]), self._capsys.readouterr().err
        assert found == status, log
        return " ".join(log.split())

    def examples(self, split):
        found = inspection.decoded_examples(registry.problem("image_folder"), str(self.data), split)
        return [(base64.b64decode(one["inputs"][0]["base64"]), one["targets"]) for one in found]

    def counts(self, split):
        return collections.Counter(label for _, label in self.examples(split))

    def shape(self, ending="", hparams=""):
        values = settings.build_hparams("basic_1", hparams).replace(data_dir=str(self.data))
        (shape,) = Task.of(registry.problem("image_folder" + ending), values).shapes.values()
        return shape


@pytest.fixture
def project(tmp_path, capsys):
    return Images(tmp_path, capsys)


def test_a_folder_as_people_keep_it(project):
    cats, birds = project.source / "cat", project.source / unicodedata.normalize("NFD", "Vögel")
    draw(cats, 14)
    draw(cats / "2024", 4, (300, 200, 3), ".JPG")
    draw(cats / "scans", 2, (7, 7))
    draw(birds, 10, (12, 18, 4))
    draw(project.source / ".thumbnails", 3)
    draw(project.source, 1)
    (project.source / "empty").mkdir()
    (cats / "._0.png").write_bytes(b"\0\5\26\7")
    (cats / "notes.txt").write_text("meow")
    (cats / "cut.jpg").write_bytes((cats / "2024/0.JPG").read_bytes()[:5000])
    (project.source / "ghost").mkdir()
    (project.source / "ghost/page.png").write_text("<html>")
    log = project.generate()
    assert "cut.jpg is damaged" in log and "page.png is not a PNG" in log and "._0" not in log
    assert "2 that cannot be read" in log and "1 in no class's folder" in log
    assert project.counts("train") == {"cat": 18, "Vögel": 9}
    assert project.counts("dev") == {"cat": 2, "Vögel": 1}
    assert {images.shape_of(png) for png, _ in project.examples("train")} == {(12, 18, 3)}


def test_copies_of_an_image_fall_on_one_side(project):
    for label in "ab":
        draw(project.source / label, 10)
        shutil.copytree(project.source / label, project.source / label / "copies")
    project.generate()
    assert len(project.examples("dev")) == 4
    assert not set(project.examples("dev")) & set(project.examples("train"))


def test_datagen_again_follows_a_renamed_class(project):
    for label in ("10", "9", "cat"):
        draw(project.source / label, 2)
    project.generate()
    (project.source / "cat").rename(project.source / "dog")
    project.generate()
    labels = registry.problem("image_folder").get_feature_encoders(str(project.data))["targets"]
    assert labels.decode_list(range(3)) == ["9", "10", "dog"]


def test_train_and_val_folders_are_splits_and_a_stray_class_is_reported(project):
    for seed, folder in enumerate(["train/a", "train/b", "val/b", "val/c"]):
        draw(project.source / folder, 3, seed=seed)
    assert "lack: 'c' (3)" in project.generate()
    assert (project.counts("train"), project.counts("dev")) == ({"a": 3, "b": 3}, {"b": 3})


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        (["Training/a", "Training/b", "Testing/b"], {"a", "b"}),
        (["train/a", "train/b", "val/b", "unlabeled"], {"a", "b"}),
        (["train", "bus", "test"], {"train", "bus", "test"}),
    ],
)
def test_splits_are_told_from_classes(project, folders, classes):
    for seed, folder in enumerate(folders):
        draw(project.source / folder, 3, seed=seed)
    project.generate()
    assert set(project.counts("train")) == classes


def test_dev_images_are_left_out_of_training(project):
    for folder, count in [("train/a", 3), ("train/b", 3), ("val/b", 2)]:
        draw(project.source / folder, count)
    assert "2 copies of images" in project.generate()
    assert (project.counts("train"), project.counts("dev")) == ({"a": 3, "b": 1}, {"b": 2})


@pytest.mark.parametrize("name", ["val", "test"])
def test_a_test_folder_is_marked_as_the_test_set(project, name):
    for seed, folder in enumerate(["train/a", "train/b", f"{name}/a"]):
        draw(project.source / folder, 2, seed=seed)
    project.generate()
    problem = registry.problem("image_folder")
    problem.get_feature_encoders(str(project.data))
    assert problem.dev_is_test_set == (name == "test")


def test_linked_folders_are_read(project, tmp_path):
    draw(project.source / "a", 2)
    draw(tmp_path / "elsewhere", 3)
    (project.source / "a/more").symlink_to(tmp_path / "elsewhere")
    project.generate()
    assert project.counts("train") + project.counts("dev") == {"a": 5}


@pytest.mark.parametrize(
    ("ending", "dtype", "channels", "low", "high"),
    [
        (".png", "uint16", 1, 0, 4095),
        (".png", "uint16", 3, 0, 1023),
        (".png", "uint16", 1, 30_000, 30_510),
        (".tif", "uint16", 3, 0, 4095),
        (".tif", "int16", 1, -1000, 3000),
        (".tif", "int32", 1, -5, 2_000_000),
        (".tif", "uint32", 1, 0, 2**32 - 1),
        (".tif", "float32", 1, 0, 1),
        (".tif", "float32", 3, -1, 1),
        (".tif", "float64", 1, 270.5, 310.5),
    ],
)
def test_deep_images_share_the_range_that_they_use(project, ending, dtype, channels, low, high):
    ramp = np.arange(256).reshape(16, 16, 1).repeat(channels, 2)
    wanted = [ramp, ramp // 2, ramp // 4 + 100]
    project.source.mkdir()
    for number, levels in enumerate(wanted):
        values = low + levels * (high - low) / 255
        values = (values if "float" in dtype else values.round()).astype(dtype).squeeze()
        path = project.source / f"{number}{ending}"
        if ending == ".png":
            path.write_bytes(imagecodecs.png_encode(values))
        else:
            tifffile.imwrite(path, values, photometric="rgb" if channels == 3 else "minisblack")
    project.generate()
    stored = [png for split in ("train", "dev") for png, _ in project.examples(split)]
    found = {images.read(png, channels=channels).tobytes() for png in stored}
    assert found == {one.astype("uint8").tobytes() for one in wanted}


def test_floats_up_to_1_beside_16_bits_are_refused(project):
    project.source.mkdir()
    Image.fromarray(np.eye(4, dtype="float32")).save(project.source / "a.tif")
    Image.fromarray(np.eye(4, dtype="uint16") * 4000).save(project.source / "b.png")
    assert "No one scale" in project.generate(status=2)


def test_sizes_follow_the_data_the_flag_and_img_len(project):
    draw(project.source, 3, (200, 300))
    project.generate()
    assert project.shape() == project.shape(hparams="img_len=500") == (128, 192, 1)
    assert project.shape(hparams="img_len=32") == (32, 48, 1)
    for side in (32, 64, 128):
        assert project.shape("_rev", f"img_len={side}") == (side, side, 1)
    project.generate("--image_size=20")
    assert (project.shape(), project.shape("_rev", "img_len=32")) == ((20, 20, 1), (32, 32, 1))


def test_what_cannot_work_is_explained(project):
    assert "is not a folder" in project.generate(status=2)
    (project.source / "a").mkdir(parents=True)
    assert "holds no images" in project.generate(status=2)
    (project.source / "a/0.png").write_text("no")
    assert "No image in" in project.generate(status=2)
    draw(project.source / "a", 1)
    assert "none can be held out" in project.generate(status=2)
    assert not list(project.data.glob("*image_folder*"))


@pytest.mark.slow
def test_the_default_model_learns_a_folder(project, tmp_path, capsys):
    batch = stripes(90, (10, 14, 1))
    for number, (image, (label,)) in enumerate(zip(*batch.values(), strict=True)):
        (project.source / str(label)).mkdir(parents=True, exist_ok=True)
        images.write_png(project.source / f"{label}/{number}.png", 128 + 50 * image)
    flags = ["--problem=image_folder", "--generate_data", f"--source={project.source}"]
    flags += [f"--data_dir={project.data}", f"--output_dir={tmp_path / 'run'}"]
    assert trainer.COMMAND.main([*flags, "--train_steps=60", "--hparams=batch_size=16"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out.splitlines()[-1])["accuracy"] == 1
    assert "examples/s" in printed.err and "XLA" not in printed.err
