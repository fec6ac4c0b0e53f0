import base64
import json

import numpy as np
import pytest
from PIL import Image

from t2t import registry
from t2t.bin import datagen, trainer
from t2t.data_generators import inspection
from t2t.io import images, videos
from tests.io.test_videos import moving, write_movie


def noise(*shape):
    return np.random.default_rng(shape).integers(256, size=shape, dtype="uint8")


class Folder:
    def __init__(self, root, capsys):
        self.source, self.data, self._capsys = root / "clips", root / "data", capsys
        self.source.mkdir()

    def generate(self, *flags, status=0):
        usual = ["--problem=video_folder", f"--data_dir={self.data}"]
        if not any(flag.startswith("--source=") for flag in flags):
            usual.append(f"--source={self.source}")
        found, log = datagen.COMMAND.main([*usual, *flags]), self._capsys.readouterr().err
        assert found == status, log
        return " ".join(log.split())

    def clips(self, split):
        problem, clips = registry.problem("video_folder"), []
        for record in inspection.decoded_examples(problem, str(self.data), split):
            if record["frame_number"] == [0]:
                clips.append([])
            assert record["frame_number"] == [len(clips[-1])]
            png = base64.b64decode(record["frame"][0]["base64"])
            clips[-1].append(images.read(png, None, problem.num_channels))
        return list(map(np.stack, clips))


@pytest.fixture
def folder(tmp_path, capsys):
    return Folder(tmp_path, capsys)


def test_a_folder_as_people_keep_it(folder):
    source = folder.source
    write_movie(source / "Film.MP4", moving(7, 64, 128))
    images.write_png(source / "poster.png", moving()[0])
    (source / "a.gif").write_bytes(videos.to_gif(moving(5), 10))
    (source / "still.gif").write_bytes(videos.to_gif(moving(1), 10))
    np.savez(source / "arrays.npz", videos=noise(2, 4, 16, 32, 3))
    for number, frame in enumerate(moving(11)):
        images.write_png(source / "2024" / "walk" / f"{number}.png", frame)
    for name in ("broken.mp4", "._a.gif", "notes.txt", "torn/2.png"):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text("no clip")
    images.write_png(source / "torn" / "1.png", moving()[0])

    log = folder.generate()
    assert "broken.mp4 is damaged" in log and "torn/2.png is not a PNG" in log
    for skipped in ("2 files that are no clips", "2 files that cannot", "1 clips of one frame"):
        assert skipped in log
    clips = sorted(folder.clips("train") + folder.clips("eval"), key=len)
    assert [clip.shape for clip in clips] == [(n, 16, 32, 3) for n in (4, 4, 5, 7, 11)]
    np.testing.assert_array_equal(clips[-1], moving(11))


def test_whole_clips_are_held_out_with_their_copies(folder):
    for name in "ab":
        np.save(folder.source / name, noise(20, 3, 5, 5, 3))
    folder.generate()
    train, dev = ([clip.tobytes() for clip in folder.clips(one)] for one in ("train", "eval"))
    assert (len(train), len(dev)) == (36, 4) and not set(train) & set(dev)


def test_linked_folders_are_read(folder, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    np.save(tmp_path / "elsewhere/a", moving(4))
    np.save(folder.source / "b", moving(5))
    (folder.source / "more").symlink_to(tmp_path / "elsewhere")
    folder.generate()
    assert sorted(map(len, folder.clips("train") + folder.clips("eval"))) == [4, 5]


def test_frames_and_arrays_of_12_bits_share_their_range(folder):
    bright, dim = noise(3, 6, 6, 1), noise(4, 6, 6, 1) // 32
    (folder.source / "frames").mkdir()
    for number, frame in enumerate(np.rint(bright * (4095 / 255)).astype("uint16")):
        Image.fromarray(frame[..., 0]).save(folder.source / f"frames/{number}.png")
    np.save(folder.source / "dim", np.rint(dim * (4095 / 255)).astype("uint16"))
    folder.generate()
    clips = sorted(folder.clips("train") + folder.clips("eval"), key=len)
    assert [clip.tolist() for clip in clips] == [bright.tolist(), dim.tolist()]


def test_dark_arrays_within_255_keep_their_brightness(folder):
    dark = noise(8, 6, 6, 1) // 8
    np.save(folder.source / "a", dark.astype("int64"))
    folder.generate()
    np.testing.assert_array_equal(
        np.concatenate(folder.clips("train") + folder.clips("eval")), dark
    )


def test_of_one_clip_the_end_is_held_out(folder):
    frames = noise(800, 5, 5, 1)
    np.save(folder.source / "long", frames)
    folder.generate(f"--source={folder.source / 'long.npy'}", "--frame_step=2")
    np.testing.assert_array_equal(folder.clips("train"), [frames[:720:2]])
    np.testing.assert_array_equal(folder.clips("eval"), [frames[720::2]])


@pytest.mark.parametrize(("inner", "is_named"), [("val", False), ("mine", True)])
def test_a_dev_set_is_kept_apart(folder, inner, is_named):
    for name, length in [("train", 3), (inner, 4)]:
        (folder.source / name).mkdir()
        np.save(folder.source / name / "a", moving(length))
    folder.generate(*[f"--dev_source={folder.source / inner}"] * is_named)
    assert [[*map(len, folder.clips(split))] for split in ("train", "eval")] == [[3], [4]]


@pytest.mark.parametrize(
    ("flags", "size"),
    [([], (64, 64)), (["--image_size=8"], (8, 8)), (["--frame_size=6x10"], (6, 10))],
)
def test_sizes(folder, flags, size):
    np.save(folder.source / "a", moving(4, 90, 160))
    folder.generate(*flags)
    assert folder.clips("train")[0].shape == (2, *size, 3)


def test_changed_clips_replace_the_data_and_broken_ones_leave_it(folder):
    for length in (4, 6):
        np.save(folder.source / "a", moving(length))
        folder.generate()
    (folder.source / "a.npy").write_text("gone")
    assert "No clip of" in folder.generate(status=2)
    np.testing.assert_array_equal(folder.clips("train"), [moving(3)])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "holds no clips"),
        (["--source=absent"], "absent does not exist"),
        (["--frame_size=64"], "HEIGHTxWIDTH"),
        (["--image_size=5000"], "at most 4096"),
        (["--image_size=8", "--frame_size=8x8"], "not both"),
    ],
)
def test_mistakes(folder, flags, cause):
    assert cause in folder.generate(*flags, status=2)


def test_real_clips_are_stored_exactly(folder, shared):
    source = shared / "data" / "video"
    gif, arrays = source / "bair_00026.gif", source / "bair.npz"
    folder.generate(f"--source={arrays}", f"--dev_source={gif}")
    clips = np.load(arrays)["videos"]
    np.testing.assert_array_equal(folder.clips("train"), clips[1:])
    np.testing.assert_array_equal(folder.clips("eval"), clips[:1])


@pytest.mark.slow
@pytest.mark.full
def test_the_default_model_trains_on_a_folder(folder, tmp_path, capsys):
    np.save(folder.source / "a", moving(64, 16, 16))
    flags = ["--problem=video_folder", f"--source={folder.source}", "--generate_data"]
    flags += [f"--data_dir={folder.data}", f"--output_dir={tmp_path / 'run'}", "--train_steps=2"]
    status, printed = trainer.COMMAND.main(flags), capsys.readouterr()
    assert status == 0, printed.err
    assert json.loads(printed.out.splitlines()[-1])["psnr"] > 0
