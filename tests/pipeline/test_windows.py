import numpy as np
import pytest
import tensorflow as tf

from t2t.data_generators import video_utils, windows
from t2t.errors import UserError
from t2t.pipeline import blocks, chunks
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.chunks import Chunk
from t2t.pipeline.evaluation import EvaluationBatches
from tests.data_generators.clips import Counting, generated, stacked

LENGTHS = [3, 1, 30, 2, 7, 4]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(windows, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 10_000)


def starts(windows):
    """Checks by the pixels that each window is a run of one clip. Returns where they start."""
    pixels = np.concatenate([windows["inputs"], windows["targets"]], 1)[:, :, 0, 0].astype(int)
    clips, numbers = pixels[..., 0], 256 * pixels[..., 1] + pixels[..., 2]
    assert (np.diff(clips) == 0).all() and (np.diff(numbers) == 1).all()
    return list(zip(clips[:, 0].tolist(), numbers[:, 0].tolist(), strict=True))


def every(step):
    return [(clip, at) for clip, n in enumerate(LENGTHS) for at in range(0, n - 2, step)]


def training(split, seed=1, **options):
    return TrainingBatches(split, seed, may_pack=True, shapes=Shapes.FEW, **options)


@pytest.mark.parametrize(
    ("hooks", "mode", "step"),
    [
        ({}, "train", 1),
        ({}, "eval", 3),
        ({"avoid_overlapping_frames": True}, "train", 3),
        ({"only_keep_videos_from_0th_frame": True}, "train", 100),
        ({"use_not_breaking_batching": False, "random_skip": False}, "train", 3),
    ],
)
def test_windows_lie_within_clips(tmp_path, hooks, mode, step):
    split = generated(type("Hooked", (Counting,), hooks)(LENGTHS), tmp_path)
    assert starts(stacked(split.examples(mode))) == every(step)


def test_a_window_does_not_continue_into_the_next_shard(tmp_path):
    class Misleading(Counting):
        """Its numbers continue from clip to clip."""

        def generate_data(self, data_dir, tmp_dir, task_id=-1):
            records = self.generate_encoded_samples(data_dir, tmp_dir, "train")
            numbered = (one | {"frame_number": [i]} for i, one in enumerate(records))
            paths = self.training_filepaths(data_dir, 2, shuffled=True)
            video_utils.shard_writing.generate_files(numbered, paths, cycle_every_n=4)

    split = generated(Misleading([4, 4]), tmp_path)
    assert starts(stacked(split.examples("train"))) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_workers_share_a_shuffled_pass_of_all_windows(tmp_path):
    split = generated(Counting(LENGTHS), tmp_path)
    first, second = (
        starts(
            blocks.concatenate(
                [*split.examples("train").read(Chunk(split.paths, 1, 5, (index, 2)))]
            )
        )
        for index in range(2)
    )
    assert sorted(first + second) == every(1) and first != sorted(first)


def test_training_repeats_by_its_seed_and_resumes(tmp_path):
    class Shaky(Counting, video_utils.VideoAugmentationProblem):
        def preprocess_example(self, example, mode, hparams):
            return example | {"draw": tf.random.uniform([])}

    split = generated(Shaky(LENGTHS), tmp_path, batch_size=16)
    batches = training(split)
    assert batches.unit == "examples" and batches.spec["inputs"].shape == (16, 2, 2, 4, 3)
    stream = batches.stream()
    stream.take(2)
    position, wanted = stream.position, stream.take(5)
    assert stream.position.chunk > position.chunk
    np.testing.assert_equal(training(split).stream(position).take(5), wanted)
    assert not np.array_equal(
        training(split, 2).stream(position).take(1)[0]["inputs"], wanted[0]["inputs"]
    )
    assert len({float(draw) for batch in wanted for draw in batch["target_draw"][:, 0]}) > 36


def test_augmentation_treats_the_frames_of_a_window_alike():
    frames = tf.constant(np.full((3, 2, 2, 3), [200, 90, 30], "uint8"))
    problem = video_utils.VideoAugmentationProblem()
    window = {"inputs": frames[:2], "targets": frames[2:]}
    assert problem.preprocess_window(window, "eval", None) is window
    changed = [problem.preprocess_window(window, "train", None) for _ in range(3)]
    assert all((one["inputs"] == one["targets"]).numpy().all() for one in changed)
    assert any((one["inputs"] != frames[:2]).numpy().any() for one in changed)


def test_short_clips_are_counted_and_evaluation_keeps_its_last_batch(tmp_path, caplog):
    split = generated(Counting(LENGTHS), tmp_path, "eval", batch_size=4)
    batches = list(EvaluationBatches(split))
    assert [start for batch in batches for start in starts(batch)] == every(3)
    assert "Skipping 2 of 6 eval clips" in caplog.text


def test_clips_that_are_all_too_short_are_refused(tmp_path):
    split = generated(Counting(LENGTHS), tmp_path, video_num_target_frames=29)
    with pytest.raises(UserError, match=r"has 30 frames, .* = 2 \+ 29"):
        training(split)


def test_an_action_beyond_its_vocabulary_is_refused(tmp_path):
    class Acting(Counting):
        def hparams(self, defaults, model_hparams):
            super().hparams(defaults, model_hparams)
            for name in ("input_action", "target_action"):
                defaults.modality[name], defaults.vocab_size[name] = "symbol_weights_all", 4

        def preprocess_example(self, example, mode, hparams):
            return example | {"action": example["frame_number"][0]}

    with pytest.raises(UserError, match=r"target_action .* hold the id 4"):
        training(generated(Acting([5]), tmp_path))


def test_without_numbers_a_shard_is_a_clip(tmp_path, caplog):
    class Unnumbered(Counting):
        extra_reading_spec, only_keep_videos_from_0th_frame = ({}, {}), True

        def generate_samples(self, *folders):
            return ({"frame": one["frame"]} for one in super().generate_samples(*folders))

    split = generated(Unnumbered([4, 4]), tmp_path, batch_size=4)
    batches = training(split).stream().take(12)
    assert {at for batch in batches for at in starts(batch)} == {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert "no frame_number" in caplog.text


def test_scripts_get_windows_from_the_problem(tmp_path):
    split = generated(Counting(LENGTHS), tmp_path)
    examples = split.problem.dataset("train", str(tmp_path), hparams=split.hparams)
    assert sorted(starts(next(examples.batch(1000).as_numpy_iterator()))) == every(1)
