"""Glow through the commands, on a folder of images and on one of clips."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import t2t
from t2t.bin import datagen, decoder, interpolate, trainer
from t2t.errors import UserError
from t2t.io import images, videos
from t2t.models.weights import named_weights

pytestmark = pytest.mark.slow

SMALL = "n_levels=2,depth=1,coupling_width=4,init_batch_size=8,batch_size=7"
NORM = "flow/level_0/step_0/norm/log_scale"


def run(command, **flags):
    return command.COMMAND.main([f"--{name}={value}" for name, value in flags.items()])


def ramps(count, seed=0):
    """Grey, 8 x 8, and so exact in a GIF."""
    starts = np.random.default_rng(seed).integers(200, size=(count, 1, 1, 1))
    return (starts + 5 * np.arange(8)[:, None] + np.zeros((8, 8, 3), int)).astype("uint8")


def train(folder, name, steps, **flags):
    flags = {"data_dir": folder / "data", "random_seed": 1, "eval_samples": 2, **flags}
    return run(trainer, output_dir=folder / name, train_steps=steps, **flags)


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    (folder / "source").mkdir()
    for number, image in enumerate(ramps(60)):
        images.write_png(folder / f"source/{number}.png", image)
    problem = {"problem": "image_folder", "data_dir": folder / "data"}
    assert run(datagen, **problem, source=folder / "source") == 0
    names = {"model": "glow", "hparams_set": "glow_tiny", "hparams": SMALL}
    assert train(folder, "run", 80, **problem, **names) == 0
    return folder


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    np.savez(folder / "clips.npz", videos=ramps(36).reshape(6, 6, 8, 8, 3))
    problem = {"problem": "video_folder", "data_dir": folder / "data"}
    assert run(datagen, **problem, source=folder / "clips.npz", image_size=8) == 0
    names = {"model": "glow", "hparams_set": "glow_tiny", "hparams": SMALL}
    assert train(folder, "run", 1, **problem, **names, schedule="train") == 0
    return folder


def test_glow_learns_and_tensorboard_shows_its_samples(stills):
    events = EventAccumulator(str(stills / "run/eval")).Reload()
    [tag] = [one for one in events.Tags()["scalars"] if one.endswith("bits_per_dim")]
    assert events.Scalars(tag)[-1].value < 6
    assert events.Images("samples")[-1].width == 16


@pytest.mark.parametrize("warm_start", [True, False])
def test_actnorms_are_fitted_to_data_only_once(warm_start, stills, tmp_path):
    before = named_weights(t2t.load(stills / "run").model)[NORM].numpy()
    assert before.min() > 0.3  # It scales pixels up to a deviation of 1.
    flags = {"data_dir": stills / "data", "schedule": "train"}
    flags["hparams"] = SMALL + ",learning_rate_constant=0"
    if warm_start:
        names = {"problem": "image_folder", "model": "glow", "hparams_set": "glow_tiny"}
        assert train(tmp_path, "run", 1, **flags, **names, warm_start_from=stills / "run") == 0
    else:
        shutil.copytree(stills / "run", tmp_path / "run")
        assert train(tmp_path, "run", 81, **flags) == 0
    last = tmp_path / f"run/model.ckpt-{1 if warm_start else 81}"
    after = named_weights(t2t.load(tmp_path / "run", checkpoint_path=last).model)[NORM]
    np.testing.assert_array_equal(after.numpy(), before)


def test_the_decoder_draws_what_python_draws_and_completes_nothing(stills, tmp_path):
    flags = {"output_dir": stills / "run", "data_dir": stills / "data"}
    assert (
        run(decoder, **flags, decode_to_file=tmp_path, decode_hparams="num_samples=2,seed=3") == 0
    )
    model = t2t.load(stills / "run")
    drawn = model.sample(num_samples=2, seed=3)
    written = [images.read(tmp_path / f"0000{n}.png", channels=drawn.shape[-1]) for n in range(2)]
    np.testing.assert_array_equal(written, drawn)
    assert (drawn[0] != drawn[1]).any()
    assert not np.ptp(model.sample(num_samples=2, temperature=0), axis=0).any()
    with pytest.raises(UserError, match="cannot complete"):
        model.complete(ramps(1))


@pytest.mark.parametrize("kind", ["stills", "clips"])
def test_the_gif_and_python_go_from_one_file_to_the_other(kind, request, tmp_path):
    folder, ends = request.getfixturevalue(kind) / "run", ramps(2, seed=5)
    paths = {name: tmp_path / f"{name}.png" for name in ("first_frame", "last_frame")}
    for path, image in zip(paths.values(), ends, strict=True):
        images.write_png(path, image)
    flags = {"decode_to_file": tmp_path / "walk.gif", "decode_hparams": "num_interp=4"}
    assert run(interpolate, output_dir=folder, **paths, **flags) == 0

    [frames] = videos.read_clips(str(tmp_path / "walk.gif"))
    np.testing.assert_array_equal(frames[[0, -1]], ends)
    walked = t2t.load(folder).interpolate(ends[0], paths["last_frame"], num_interp=4)
    np.testing.assert_array_equal(np.broadcast_to(walked, frames.shape), frames)


@pytest.mark.parametrize("kind", ["stills", "clips"])
def test_pairs_of_the_dev_set_go_to_gifs_and_tensorboard(kind, request, capsys):
    folder = request.getfixturevalue(kind) / "run"
    capsys.readouterr()
    choice = "num_samples=1,level_interp=[1],channel_interp=ranked,rank_interp=2"
    assert run(interpolate, output_dir=folder, decode_hparams=choice) == 0
    [path] = capsys.readouterr().out.split()
    assert path == str(folder / "decode/1_rank_2/00000.gif")

    events = EventAccumulator(str(folder / "decode/1_rank_2")).Reload()
    first, last, gif = (
        events.Images(f"sample_0/{tag}")[0].encoded_image_string
        for tag in ("first", "last", "interp/ranked/rank_2")
    )
    [frames] = videos.read_clips(path)
    assert len(frames) == 11 and gif == Path(path).read_bytes() and first != last
    np.testing.assert_array_equal(frames[0], images.read(first))


def test_mistakes_are_named(stills, capsys):
    one = stills / "source/0.png"
    for flags, message in [
        ({"first_frame": one}, "Give --last_frame"),
        ({"first_frame": one, "last_frame": stills / "run/run.json"}, "is not a PNG"),
        ({"decode_hparams": "num_samples=0"}, "no pair"),
        ({"decode_hparams": "num_interps=3"}, "num_interp"),
    ]:
        assert run(interpolate, output_dir=stills / "run", **flags) == 2
        assert message in capsys.readouterr().err
