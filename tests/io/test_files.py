import os

import pytest

from t2t.errors import UserError
from t2t.io import files


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    files.write_text(tmp_path / "a", "old")
    with pytest.raises(RuntimeError), files.atomic_write(tmp_path / "a") as file:
        file.write(b"new")
        raise RuntimeError
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_a_write_goes_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a")
    files.write_text(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "a").read_text() == "text"


def test_mistaken_paths_are_named(tmp_path):
    with pytest.raises(UserError, match="is a folder"):
        files.write_text(tmp_path, "text")
    with pytest.raises(UserError, match="not a local path"):
        files.local_path("gs://bucket/run")
    files.write_text(tmp_path / "a.json", "{")
    with pytest.raises(UserError, match=r"a\.json is not valid JSON"):
        files.read_json(tmp_path / "a.json")


def test_a_write_to_an_open_descriptor_appends(tmp_path):
    (tmp_path / "all").write_text("old\n")
    with open(tmp_path / "all", "ab") as stream:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{stream.fileno()}")
        files.write_text(f"/dev/fd/{stream.fileno()}", "first\n")
        files.write_text(tmp_path / "stdout", "second\n")
    assert (tmp_path / "all").read_text() == "old\nfirst\nsecond\n"


def test_a_write_to_standard_output_follows_what_was_printed(capfd):
    print("printed")
    files.write_text("/dev/stdout", "written\n")
    assert capfd.readouterr().out == "printed\nwritten\n"


def test_a_named_pipe_is_written_and_stays_one(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write_text(tmp_path / "pipe", "text")
        assert reader.read() == b"text"
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o775])
def test_a_replaced_file_keeps_its_mode_and_is_never_more_open(tmp_path, mode):
    (tmp_path / "a").write_text("old")
    (tmp_path / "a").chmod(mode)
    with files.atomic_write(tmp_path / "a") as file:
        assert [path.stat().st_mode & 0o777 & ~mode for path in tmp_path.iterdir()] == [0, 0]
        file.write(b"new")
    assert (tmp_path / "a").stat().st_mode & 0o777 == mode
    assert (tmp_path / "a").read_text() == "new"


def test_the_longest_name_can_be_written(tmp_path):
    files.write_text(tmp_path / ("a" * 255), "text")
    assert (tmp_path / ("a" * 255)).read_text() == "text"


def test_an_output_that_is_an_input_by_any_name_is_refused(tmp_path):
    source = tmp_path / "source"
    source.write_text("text")
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    with open(source, "ab") as stream:
        for name in ("source", "soft", "hard", f"/dev/fd/{stream.fileno()}"):
            with pytest.raises(UserError, match="would replace the inputs"):
                files.check_output(tmp_path / name, None, "-", source)


def test_an_output_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").write_text("text")
    (tmp_path / "loop").symlink_to("loop")
    with open(tmp_path / "file", "rb") as stream:
        for name in ("file/out", "loop", "a" * 256, f"/dev/fd/{stream.fileno()}"):
            with pytest.raises(UserError, match="Cannot write"):
                files.check_output(tmp_path / name)
    with pytest.raises(UserError, match="is a folder"):
        files.check_output(f"{tmp_path}/new/")


def test_checking_a_good_output_changes_nothing(tmp_path):
    for path in (tmp_path / "new/deep/out", os.devnull, "-", None):
        files.check_output(path, os.devnull, "-")
    assert not list(tmp_path.iterdir())


def test_a_walk_lists_each_linked_folder_once(tmp_path):
    for name in ("top/real/a", "top/.store/b", "outside/c", "sibling/d"):
        files.write_text(tmp_path / name, "text")
    for link, target in {
        "top/alias": "top/real",
        "top/shown": "top/.store",
        "top/linked": "outside",
        "top/linked_again": "outside",
        "top/real/up": "",
        "outside/back": "top",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = [os.path.relpath(path, tmp_path / "top") for path in files.walk(tmp_path / "top")]
    assert found == ["linked/c", "real/a", "shown/b"]


def test_a_path_that_exists_is_no_pattern(tmp_path):
    for name in ("old [2]/a.txt", "old [2]/b [1].txt", "old 2/c.txt", "old 3/d.txt"):
        files.write_text(tmp_path / name, "text")

    def names(pattern):
        return [os.path.basename(path) for path in files.glob(f"{tmp_path}/{pattern}")]

    assert names("old [2]/*.txt") == ["a.txt", "b [1].txt"]
    assert names("old [2]/b [1].txt") == ["b [1].txt"]
    assert names("old [23]/*.txt") == ["c.txt", "d.txt"]


def test_a_folder_or_a_prefix_gets_a_name_without_wildcards(tmp_path):
    files.write_text(tmp_path / "exp [1]/best [2].index", "text")
    for path, rest in [("exp [1]/", "/best [2].index"), ("exp [1]/best [2]", ".index")]:
        with files.without_wildcards(f"{tmp_path}/{path}") as plain:
            assert "[" not in plain and files.read_bytes(plain + rest) == b"text"
    assert files.read_bytes(tmp_path / "exp [1]/best [2].index") == b"text"
