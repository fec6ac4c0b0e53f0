"""Evaluating, decoding and exporting, with a model that knows its world's rule exactly."""

import json

import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import t2t
from t2t import registry
from t2t.bin import decoder, eval, exporter, trainer
from t2t.data_generators import video_utils
from t2t.errors import UserError
from t2t.io import videos
from t2t.metrics import frames
from t2t.models.model import per_example
from t2t.models.video.video_model import Prediction, VideoModel
from t2t.registry import Registries

SIDE, LENGTH = 16, 6


def clip(seed, actions):
    """A pattern that each action shifts by so many pixels, and 1 more."""
    first = np.random.default_rng(seed).integers(2, size=(SIDE, SIDE, 3)).astype("uint8") * 200
    shifts = np.cumsum([0, *np.add(actions, 1)])
    return np.stack([np.roll(first, shift, axis=1) for shift in shifts])


class Drifting(video_utils.VideoProblem):
    frame_height = frame_width = SIDE
    total_number_of_frames = 22 * LENGTH
    extra_reading_spec = property(lambda _: video_utils.reading_spec())
    choices = 1

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for seed in range(22):
            actions = np.random.default_rng(seed).integers(self.choices, size=LENGTH).tolist()
            for time, frame in enumerate(clip(seed, actions[:-1])):
                reward = [0, *actions][time] % 2
                beside = {"frame_number": time, "action": actions[time], "reward": reward}
                yield {"frame": frame, **{name: [value] for name, value in beside.items()}}


class Steered(Drifting):
    choices = 3

    @property
    def extra_reading_spec(self):
        return video_utils.reading_spec(action=("int64", 1), reward=("int64", 1))

    def hparams(self, defaults, model_hparams):
        super().hparams(defaults, model_hparams)
        for side in ("input", "target"):
            defaults.vocab_size |= {f"{side}_action": 3, f"{side}_reward": 2}


class Shifter(VideoModel):
    """With the hparam `jitter`, it adds noise."""

    def __init__(self, hparams, task):
        super().__init__(hparams, task)
        self.offset = self.add_weight((), "zeros", name="offset")
        self.predicts_rewards = self.has_rewards

    def call(self, features, training=False):
        losses = ops.zeros_like(features["inputs"][:, 0, 0, 0, 0], "float32") + self.offset**2
        return per_example(features, {"frames": losses})

    def observe(self, frames, actions, rewards):
        return frames[:, -1]

    def advance(self, state, action, noise):
        shift = ops.zeros(ops.shape(state)[:1], "int32") if action is None else action[:, 0]
        columns = (ops.arange(SIDE) - shift[:, None] - 1) % SIDE
        frame = ops.take_along_axis(state, columns[:, None, :, None], axis=2) + self.offset
        return Prediction(frame + self.hparams.jitter * noise.normal([1, 1, 1]), shift % 2), frame


def shifter_set():
    counts = {"video_num_input_frames": 2, "video_num_target_frames": 3}
    hparams = registry.hparams("basic_1").replace(batch_size=2, **counts)
    hparams.add_hparam("jitter", 0.0)
    return hparams


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("video")
    with pytest.MonkeyPatch.context() as patch:
        for each in (Registries.problems, Registries.hparams, Registries.models):
            patch.setattr(each, "_entries", dict(each._entries))
        registry.register_model(Shifter)
        registry.register_hparams(shifter_set)
        for problem in map(registry.register_problem, (Drifting, Steered)):
            flags = [f"--problem={problem.name}", "--model=shifter", "--hparams_set=shifter_set"]
            flags += [f"--data_dir={root / 'data'}", f"--output_dir={root / problem.name}"]
            assert trainer.COMMAND.main([*flags, "--generate_data", "--train_steps=1"]) == 0
        yield root


def images_in(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: events.Images(tag)[-1].encoded_image_string for tag in events.Tags()["images"]}


def panels(path):
    """Returns [panels, frames, ...] without the borders and the zoom, and the borders' colours."""
    [shown] = videos.read_clips(str(path))
    each = np.stack(np.split(shown, shown.shape[2] // 68, axis=2))
    return each[:, :, 2:-2:4, 2:-2:4], each[0, :, 0, 0].tolist()


@pytest.mark.jax
def test_evaluation_rolls_out_with_the_right_actions_beside_the_baseline(runs, capsys):
    assert eval.COMMAND.main([f"--output_dir={runs / 'steered'}"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["psnr"] == pytest.approx(58.92, abs=0.01) and scores["reward_accuracy"] == 1
    assert scores["ssim"] == pytest.approx(1)
    assert scores["psnr_last_frame"] == pytest.approx(10 * np.log10(2 * 255**2 / 200**2), abs=0.3)
    assert abs(scores["ssim_last_frame"]) < 0.2
    assert json.loads((runs / "steered/best.json").read_text())["metric"] == "psnr"
    assert images_in(runs / "steered/eval")["truth_and_prediction"].startswith(b"GIF89a")


@pytest.mark.jax
def test_the_decoder_writes_the_truth_beside_each_draw(runs, tmp_path, capsys):
    flags = [
        f"--output_dir={runs / 'steered'}",
        f"--decode_to_file={tmp_path}",
        "--hparams=jitter=9",
    ]
    assert decoder.COMMAND.main([*flags, "--decode_hparams=num_decodes=2,num_frames=4,seed=1"]) == 0
    lines = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert [line[0] for line in lines] == [str(tmp_path / f"0000{n}.gif") for n in (0, 1)]
    (truth, one, other), borders = panels(lines[0][0])
    assert borders == [[0, 0, 255]] * 2 + [[255, 0, 0]] * 4
    assert set(np.unique(truth)) == {0, 200} and (truth[:2] == one[:2]).all()
    assert (one != other).any() and np.abs(one - truth.astype(int)).max() < 50
    psnr = frames.psnr(np.stack([one, other])[:, 2:], truth[2:]).mean()
    assert f"psnr={psnr:.4f}" in lines[0]
    shown = images_in(runs / "steered/decode_eval")
    assert shown["truth_and_prediction/0"] == (tmp_path / "00000.gif").read_bytes()


def test_the_decoder_goes_on_where_a_file_ends(runs, tmp_path, capsys):
    whole, source, target = clip(99, [0] * 4), tmp_path / "in.gif", tmp_path / "out.gif"
    source.write_bytes(videos.to_gif(whole[:3], 10))
    flags = [f"--output_dir={runs / 'drifting'}", f"--decode_from_file={source}"]
    assert decoder.COMMAND.main([*flags, f"--decode_to_file={target}"]) == 0
    (truth, predicted), _ = panels(target)
    assert (predicted == whole).all() and (truth[:3] == whole[:3]).all() and not truth[3:].any()

    assert decoder.COMMAND.main([*flags, f"--decode_to_file={source}"]) == 2
    assert "replace the inputs" in capsys.readouterr().err
    (tmp_path / "clips/deep").mkdir(parents=True)
    inner = target.rename(tmp_path / "clips/deep/a.gif")
    nested = [f"--decode_from_file={tmp_path / 'clips'}", f"--decode_to_file={inner}"]
    assert decoder.COMMAND.main([flags[0], *nested]) == 2
    assert "replace the inputs" in capsys.readouterr().err
    assert decoder.COMMAND.main([*flags, f"--output_dir={runs / 'steered'}"]) == 2
    assert "reads actions or rewards" in capsys.readouterr().err


@pytest.fixture(scope="module")
def steered(runs):
    return t2t.load(runs / "steered")


@pytest.mark.jax
def test_predict_reads_the_latest_frames_of_one_clip_or_of_many(steered, monkeypatch):
    monkeypatch.setattr("t2t.tasks.video.predictor._PIXELS_PER_BATCH", 2 * SIDE**2)
    actions = np.random.default_rng(0).integers(3, size=(5, 7))
    clips = np.stack([clip(seed, own) for seed, own in enumerate(actions)])
    found = steered.predict(clips[:, :3], 5, actions=actions, rewards=np.zeros((5, 3), int))
    assert found.dtype == np.uint8 and (found == clips[:, 3:]).all()
    alone = steered.predict(clips[0, :2], actions=actions[0, :4].tolist(), rewards=[0, 0])
    assert (alone == clips[0, 2:5]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frames": np.zeros((1, SIDE, SIDE, 3), int)}, "at least 2 frames"),
        ({"frames": np.zeros((2, SIDE, SIDE, 3))}, "integers from 0 to 255"),
        ({"frames": "clip.gif"}, "t2t-decoder reads files"),
        ({"actions": None}, r"needs actions: integers from 0 to 2, of the shape \[2\]"),
        ({"actions": [0, 1, 2]}, r"These are \[3\]"),
        ({"actions": [0, 3]}, "go from 0 to 3"),
        ({"count": 0}, "at least one frame"),
        ({"count": 10**6}, "from 1 to 10,000"),
    ],
)
def test_predict_names_what_is_wrong(steered, changes, message):
    given = {"frames": clip(0, [0]), "count": 1, "actions": [0, 1], "rewards": [0, 0]}
    with pytest.raises(UserError, match=message):
        steered.predict(**given | changes)


@pytest.mark.slow
def test_an_export_predicts_as_the_run_and_refuses_a_wrong_action(runs, tmp_path):
    flags = [f"--output_dir={runs / 'steered'}", f"--export_dir={tmp_path}", "--hparams=jitter=9"]
    assert exporter.COMMAND.main([*flags, "--decode_hparams=num_frames=2,seed=3"]) == 0
    given, actions = clip(0, [1]), np.array([1, 2, 1], "int32")
    run = t2t.load(runs / "steered", hparams="jitter=9")
    expected = run.predict(given, 2, actions=actions, rewards=[0, 1], seed=3)
    assert (t2t.load(tmp_path).predict(given, actions=actions, rewards=[0, 1]) == expected).all()

    served = tf.saved_model.load(str(next(tmp_path.iterdir()))).signatures["serving_default"]
    request = {"input": given[None].astype("float32"), "rewards": np.int32([[[0], [1]]])}
    found = served(**request, actions=actions[None, :, None])
    assert (found["outputs"][0].numpy() == expected).all()
    assert found["rewards"].numpy().tolist() == [[0, 1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="actions must be from 0 to 2"):
        served(**request, actions=actions[None, :, None] + 1)
