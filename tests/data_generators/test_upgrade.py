"""Datagen in a data folder that an earlier version of t2t wrote."""

import json

import numpy as np
import pytest
from PIL import Image

from t2t.errors import UserError
from t2t.io import files
from tests.data_generators.toy_wiki import problem


def as_of_the_release(folders, **settings):
    (path,) = folders.data.glob("*.manifest.json")
    manifest = json.loads(path.read_text())
    manifest["settings"] |= {"t2t": "0.1.0", **settings}
    del manifest["held_out"]
    path.write_text(json.dumps(manifest))
    return folders.snapshot()


def pairs(folders, count):
    for side in ("source", "target"):
        (folders.tmp / side).write_text("".join(f"{side} {n}\n" for n in range(count)))
    return problem("parallel_text", source=f"{folders.tmp}/source", target=f"{folders.tmp}/target")


def test_the_same_command_keeps_the_data(folders, caplog):
    folders.generate(pairs(folders, 100))
    before = as_of_the_release(folders)
    folders.generate(pairs(folders, 100))
    assert folders.snapshot() == before
    assert "t2t 0.1.0 wrote this data" in caplog.text


@pytest.mark.parametrize("count", [600, 2000])
def test_added_pairs_move_no_training_pair_into_the_dev_set(folders, count):
    folders.generate(pairs(folders, 400))
    as_of_the_release(folders)
    train, dev = (set(folders.texts("parallel_text", split)) for split in ("train", "eval"))
    folders.generate(pairs(folders, count))
    new_dev = set(folders.texts("parallel_text", "eval"))
    assert dev <= new_dev and not train & new_dev
    assert (len(new_dev) > 2 * len(dev)) == (count == 2000)


def test_pairs_are_added_although_the_old_vocabulary_is_gone(folders):
    folders.generate(pairs(folders, 100))
    as_of_the_release(folders)
    next(folders.data.glob("vocab.*")).unlink()
    folders.generate(pairs(folders, 200))
    assert len(folders.texts("parallel_text", "eval")) == 10


@pytest.mark.parametrize("deleted", ["train.*", "*.*"])
def test_deleted_downloads_are_not_needed(folders, deleted):
    def generate(text):
        for name in ("train.en", "train.vi", "tst2012.en", "tst2012.vi"):
            (folders.tmp / name).write_text(text)
        folders.generate("translate_envi_iwslt32k")

    generate("old\n")
    before = as_of_the_release(folders)
    for path in folders.tmp.glob(deleted):
        path.unlink()
    folders.generate("translate_envi_iwslt32k")
    assert folders.snapshot() == before
    generate("new\n")
    assert folders.texts("translate_envi_iwslt32k") == [("new", "new")]


def test_finished_tasks_are_kept_and_unfinished_ones_are_not_continued(folders):
    folders.generate(pairs(folders, 100), task_id=range(2), processes=1)
    before = as_of_the_release(folders)
    folders.generate(pairs(folders, 100))
    with pytest.raises(UserError, match=r"Tasks of t2t 0\.1\.0"):
        folders.generate(pairs(folders, 100), task_id=0)
    assert folders.snapshot() == before


def test_the_dev_pairs_do_not_change_the_vocabulary_of_text2text_tmpdir(folders):
    found = []
    for dev in ("other\n", "zebra\n"):
        for side in ("inputs", "targets"):
            (folders.tmp / f"{side}.train.txt").write_text("a dog\nzebra\n")
            (folders.tmp / f"{side}.eval.txt").write_text(dev)
        folders.generate("text2text_tmpdir")
        found.append(next(folders.data.glob("vocab.*")).read_text())
    assert found[0] == found[1]
    assert folders.texts("text2text_tmpdir") == [("a dog", "a dog")]


def test_images_that_this_version_reads_differently_are_not_replaced(folders):
    for label in "ab":
        (folders.tmp / label).mkdir()
        for number in range(5):
            pixels = np.full((8, 8), 400 * number + ord(label), "uint16")
            Image.fromarray(pixels).save(folders.tmp / label / f"{number}.png")
    folders.generate(problem("image_folder", source=str(folders.tmp)))
    description = folders.data / "vocab.image_folder.json"
    description.write_text(json.dumps({"labels": ["a", "b"], "shape": [8, 8, 1]}))
    manifest = files.read_json(path := folders.data / "image_folder.manifest.json")
    checksum = manifest["vocabularies"][description.name] = files.sha256(description)
    manifest["written"][description.name] = {"size": files.size(description), "sha256": checksum}
    files.write_json(path, manifest)
    before = as_of_the_release(folders)
    with pytest.raises(UserError, match="other labels or ranges"):
        folders.generate(problem("image_folder", source=str(folders.tmp)))
    assert folders.snapshot() == before
    folders.generate(problem("image_folder", source=str(folders.tmp), image_size=4))
    assert "pixel_range" in description.read_text()
