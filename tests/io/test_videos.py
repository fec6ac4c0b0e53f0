import io
import os
import sys
import zipfile

import av
import numpy as np
import pytest
from PIL import Image

from t2t.errors import MissingExtraError, UserError
from t2t.io import images, videos


def moving(count=6, height=16, width=32):
    """A bar that moves to the right, in the upper half."""
    frames = np.full((count, height, width, 3), [20, 40, 90], "uint8")
    for time, frame in enumerate(frames):
        frame[: height // 2, 2 * time % width :][:, :8] = [240, 200, 10]
    return frames


def write_movie(path, frames, codec="libx264", rotation=0, pixel_width=1, title=""):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream(codec, 25)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.codec_context.sample_aspect_ratio = pixel_width
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def read(path, *options):
    return np.stack(list(videos.read_clips(str(path), *options)))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_gif_keeps_each_frame_even_if_it_repeats(tmp_path, channels):
    frames = moving()[[0, 0, 1, 1, 2, 2], ..., :channels]
    (tmp_path / "a.gif").write_bytes(videos.to_gif(frames, 5))
    np.testing.assert_array_equal(read(tmp_path / "a.gif", None, channels), [frames])
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (6, 200, 0)


def test_a_gif_keeps_256_colours_of_each_frame(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype="uint8")
    (tmp_path / "a.gif").write_bytes(videos.to_gif(frames, 10))
    np.testing.assert_array_equal(read(tmp_path / "a.gif"), [frames])


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_frames_that_another_program_merged_come_back(tmp_path, name):
    frames = moving()[[0, 1, 1, 1, 2, 3]]
    first, *others = map(Image.fromarray, frames)
    first.save(tmp_path / name, save_all=True, append_images=others, duration=40, lossless=True)
    np.testing.assert_array_equal(read(tmp_path / name), [frames])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.MOV", "mpeg4"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.mts", "libx264"),
    ],
)
def test_movies(tmp_path, name, codec):
    write_movie(tmp_path / name, moving(), codec)
    (clip,) = read(tmp_path / name)
    assert np.abs(clip.astype(int) - moving()).mean() < 8
    assert read(tmp_path / name, (4, 4), 1).shape == (1, 6, 4, 4, 1)


def test_a_movie_is_upright_and_its_pixels_are_square(tmp_path):
    write_movie(tmp_path / "turned.mp4", moving(), rotation=90)
    assert np.abs(read(tmp_path / "turned.mp4")[0] - np.rot90(moving(), 1, (1, 2)) * 1.0).mean() < 8
    write_movie(tmp_path / "wide.mp4", moving(), pixel_width=2)
    assert videos.shape_of(str(tmp_path / "wide.mp4")) == (16, 64, 3)


def test_a_title_need_not_be_utf_8(tmp_path):
    clean, old = tmp_path / "clean.avi", tmp_path / "old.avi"
    write_movie(clean, moving(), "mpeg4", title="Zurich")
    old.write_bytes(clean.read_bytes().replace(b"Zurich", "Zürich".encode("latin-1")))
    assert old.read_bytes() != clean.read_bytes()
    np.testing.assert_array_equal(read(old), read(clean))


def test_a_playlist_opens_no_other_file(tmp_path):
    write_movie(tmp_path / "other.mp4", moving())
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UserError, match="is no video"):
        read(tmp_path / "a.mp4")


def test_a_movie_names_the_extra_that_it_needs(tmp_path, monkeypatch):
    write_movie(tmp_path / "a.mp4", moving())
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(MissingExtraError, match="'video' extra"):
        read(tmp_path / "a.mp4")


def test_a_folder_of_frames_is_read_by_their_numbers(tmp_path):
    frames = moving(12)
    for number, frame in enumerate(frames):
        images.write_png(tmp_path / f"Frame {number:0{1 + number % 3}}.png", frame)
    for stray in ("._Frame 0.png", "notes.txt", "preview.gif"):
        (tmp_path / stray).write_text("stray")
    np.testing.assert_array_equal(read(tmp_path), [frames])


@pytest.mark.parametrize(
    "save",
    [
        lambda file, frames: np.save(file, frames),
        lambda file, frames: np.save(file, np.asfortranarray(frames).astype(">i4")),
        lambda file, frames: np.save(file, frames / 255),
        lambda file, frames: np.save(file, frames.astype("float16")),
        lambda file, frames: np.save(file, frames.transpose(0, 3, 1, 2)),
        lambda file, frames: np.savez(file, frames),
        lambda file, frames: np.savez_compressed(file, labels=[1], videos=frames[None]),
    ],
)
def test_arrays_as_people_save_them(tmp_path, save):
    with open(tmp_path / "a.npz", "wb") as file:
        save(file, moving())
    np.testing.assert_array_equal(read(tmp_path / "a.npz"), [moving()])


def test_grey_arrays_need_no_axis_of_channels(tmp_path):
    clips = moving()[..., 0].reshape(1, 6, 16, 32).repeat(2, 0)
    np.save(tmp_path / "a.npy", clips)
    assert videos.shape_of(str(tmp_path / "a.npy")) == (16, 32, 1)
    np.testing.assert_array_equal(read(tmp_path / "a.npy", None, 1), clips[..., None])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": moving(), "b": moving()}, "one named 'videos'"),
        ({"a": moving()[0]}, r"shape \[16, 32, 3\]"),
        ({"a": moving()[:0]}, r"shape \[0, 16"),
        ({"a": moving() / 128 - 1}, "values from -0"),
        ({"a": moving() * np.nan}, "values from nan"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=cause):
        read(tmp_path / "a.npz")


def test_a_pickle_is_not_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "loaded"),)

    np.savez(tmp_path / "a.npz", videos=np.array([Marker()]))
    with pytest.raises(UserError, match="Pickles are not loaded"):
        read(tmp_path / "a.npz")
    assert not (tmp_path / "loaded").exists()


def test_an_array_that_claims_terabytes_is_refused(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "|u1", "fortran_order": False, "shape": (10**9, 64, 64, 3)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("videos.npy", header.getvalue())
    with pytest.raises(UserError, match="more than 4,294,967,296 bytes"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_FRAMES", "5 frames"), ("MAX_BYTES_HELD", "5 b")]
)
def test_limits(tmp_path, monkeypatch, limit, cause):
    (tmp_path / "a.gif").write_bytes(videos.to_gif(moving(), 5))
    monkeypatch.setattr(videos, limit, 5)
    with pytest.raises(UserError, match=f"more than {cause}"):
        read(tmp_path / "a.gif")


@pytest.mark.parametrize("name", ["a.gif", "a.mp4", "a.npz"])
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_a_file_that_is_cut_short_is_named(tmp_path, name, share):
    (tmp_path / "a.gif").write_bytes(videos.to_gif(moving(), 5))
    write_movie(tmp_path / "a.mp4", moving())
    np.savez(tmp_path / "a.npz", moving())
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(UserError, match=name):
        read(tmp_path / name)
