import json

import numpy as np
import pytest

from t2t import registry
from t2t.bin import datagen, inspect
from t2t.data_generators import generation
from t2t.data_generators.datasets.video_generated import VideoStochasticShapes10k
from t2t.errors import UserError
from t2t.io import example, images, tfrecord
from tests.data_generators.clips import Counting, generated, split_of, stacked, write_bair_archive

ARCHIVE = "bair_robot_pushing_dataset_v0.tar"


def numbers(path):
    return [example.parse(one)["frame_number"][0] for one in tfrecord.read_records(path)]


def test_a_clip_stays_in_one_shard(tmp_path):
    problem = Counting([7, 2, 3, 1, 2])
    problem.is_generate_per_split = False
    generation.generate(problem, str(tmp_path), str(tmp_path))
    paths = [*sorted(tmp_path.glob("*-train-*")), *tmp_path.glob("*-dev-*")]
    assert list(map(numbers, paths)) == [[*range(7)], [0, 1, 0, 1, 2], [0, 0, 1]]


def test_one_long_clip_reaches_every_shard(tmp_path):
    problem = Counting([330])
    problem.is_generate_per_split = False
    generation.generate(problem, str(tmp_path), str(tmp_path))
    assert numbers(*tmp_path.glob("*-dev-*")) == [*range(220, 330)]


def test_a_frame_of_another_size_is_refused(tmp_path):
    problem = Counting([1])
    problem.generate_samples = lambda *_: [{"frame": np.zeros((4, 2, 3))}]
    with pytest.raises(UserError, match=r"shape \[4, 2, 3\].* are \[2, 4, 3\]"):
        generation.generate(problem, str(tmp_path), str(tmp_path))


def test_frames_can_be_dumped(tmp_path):
    problem = Counting([2])
    problem.debug_dump_frames_path = str(tmp_path / "frames")
    generation.generate(problem, str(tmp_path), str(tmp_path))
    assert images.read(tmp_path / "frames/train_0000001.png")[0, 0].tolist() == [0, 0, 1]


def test_a_video_has_no_reverse():
    with pytest.raises(UserError, match="no _rev"):
        registry.problem("video_stochastic_shapes10k_rev").get_hparams()


def test_shapes_move_steadily_and_may_leave_the_frame(tmp_path):
    class Few(VideoStochasticShapes10k):
        name, video_length, total_number_of_frames = "few", 9, 11 * 9

    split = generated(Few(), tmp_path, video_num_input_frames=3, video_num_target_frames=6)
    found = stacked(split.examples("train"))
    light = found["inputs"].sum(axis=-1)
    assert light.shape == (10, 3, 64, 64) and not found["targets"][:, -1].any()
    middles = [(light.sum(axis) @ np.arange(64)) / light.sum((2, 3)) for axis in (2, 3)]
    steps = np.abs(np.diff(middles, axis=-1))
    np.testing.assert_allclose(steps.max(axis=0), 64 * 23 / 180, atol=0.9)


def test_bair_is_read_from_its_archive(tmp_path, capsys):
    clips = write_bair_archive(tmp_path / ARCHIVE, {"train": 4, "test": 1}, length=4)
    name, data = "video_bair_robot_pushing_with_actions", tmp_path / "data"
    flags = [f"--problem={name}", f"--data_dir={data}"]
    assert datagen.COMMAND.main([*flags, f"--tmp_dir={tmp_path}"]) == 0
    assert "Kept 8 train, 8 dev, 4 test frames" in capsys.readouterr().err

    parts = {"train": clips["train"][:2], "eval": clips["train"][2:], "test": clips["test"]}
    for part, wanted in parts.items():
        split = split_of(registry.problem(name), data, part)
        found = stacked(split.examples("train"))
        frames, actions = map(np.stack, zip(*wanted, strict=True))
        np.testing.assert_array_equal(found["inputs"], frames[:, :2])
        np.testing.assert_array_equal(found["target_action"], actions[:, 2:3])
    assert split.task.shapes["input_action"] == (4,)

    assert inspect.COMMAND.main([*flags, "--split=test"]) == 0
    shown = json.loads(capsys.readouterr().out.splitlines()[1])
    assert shown["frame_number"] == [1] and len(shown["state"]) == 3 and shown["frame"]
    assert datagen.COMMAND.main([*flags, f"--tmp_dir={tmp_path}"]) == 0
    assert "up to date" in capsys.readouterr().err


def test_bair_decodes_further_than_its_clips_go(tmp_path):
    split = split_of(
        registry.problem("video_bair_robot_pushing"), tmp_path, video_num_target_frames=100
    )
    assert "input_action" not in split.task.shapes
    assert split.problem.windows("infer", split.hparams).length == 30


def test_other_records_are_not_taken_for_bair(tmp_path):
    path = tmp_path / "softmotion30_44k/train/other.tfrecords"
    tfrecord.write_records([example.serialize({"inputs": [1]})], path)
    with pytest.raises(UserError, match=r"other\.tfrecords is not a file of BAIR"):
        generated(registry.problem("video_bair_robot_pushing"), tmp_path)
