"""Clips whose pixels tell where they are from, and a small archive in BAIR's format."""

import io
import tarfile

import numpy as np

from t2t.data_generators import generation, video_utils
from t2t.data_generators.task import Task
from t2t.io import example, tfrecord
from t2t.models.common_hparams import basic_params1


class Counting(video_utils.VideoProblem):
    """A frame's red is its clip, and its green and blue are its number."""

    name = "counting"
    frame_height, frame_width = 2, 4
    only_keep_videos_from_0th_frame = False
    shards = 2
    is_generate_per_split = True

    def __init__(self, lengths):
        super().__init__()
        self.lengths = lengths

    @property
    def total_number_of_frames(self):
        return sum(self.lengths)

    @property
    def dataset_splits(self):
        return [{"split": "train", "shards": self.shards}, {"split": "eval", "shards": 1}]

    @property
    def extra_reading_spec(self):
        return video_utils.reading_spec()

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for clip, length in enumerate(self.lengths):
            for number in range(length):
                frame = np.full(self.frame_shape, [clip, *divmod(number, 256)], "uint8")
                yield {"frame": frame, "frame_number": [number]}


def split_of(problem, data_dir, name="train", **changes):
    from t2t.pipeline.examples import Split

    hparams = basic_params1()
    usual = {"video_num_input_frames": 2, "video_num_target_frames": 1, "data_dir": str(data_dir)}
    for key, value in (usual | changes).items():
        setattr(hparams, key, value) if key in hparams else hparams.add_hparam(key, value)
    return Split(problem, Task.of(problem, hparams), hparams, str(data_dir), name)


def generated(problem, folder, name="train", **changes):
    generation.generate(problem, str(folder), str(folder))
    return split_of(problem, folder, name, **changes)


def stacked(examples):
    return next(examples.batches(100_000))


def write_bair_archive(path, counts, length=30):
    """Returns the frames and actions of each file's one clip, by the file's folder."""
    draw, clips = np.random.default_rng(0), {}
    with tarfile.open(path, "w") as archive:
        for folder, count in counts.items():
            for index in range(count):
                main, side = draw.integers(256, size=(2, length, 64, 64, 3), dtype="uint8")
                actions, states = draw.random((length, 4), "float32"), draw.random((length, 3))
                clips.setdefault(folder, []).append((side, actions))
                steps = {
                    "image_main/encoded": [[frame.tobytes()] for frame in main],
                    "image_aux1/encoded": [[frame.tobytes()] for frame in side],
                    "action": actions,
                    "endeffector_pos": states,
                }
                record = {f"{i}/{key}": steps[key][i] for key in steps for i in range(length)}
                data = tfrecord.frame(example.serialize(record))
                member = tarfile.TarInfo(f"softmotion30_44k/{folder}/traj_{index}.tfrecords")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return clips
