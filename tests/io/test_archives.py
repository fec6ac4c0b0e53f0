import io
import tarfile
import zipfile

import pytest

from t2t.errors import UserError
from t2t.io import archives


def pack_tar(path, members, links=()):
    with tarfile.open(path, "w:gz") as tar:
        for name, target in links:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = tarfile.SYMTYPE, target
            tar.addfile(info)
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def pack_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def unpack(folder):
    archives.unpack(str(folder / "archive"), str(folder / "out"))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("pack", [pack_tar, pack_zip])
def test_members_are_unpacked(tmp_path, pack):
    pack(tmp_path / "archive", {"./a/b.txt": b"one", "c": b""})
    unpack(tmp_path)
    assert (tmp_path / "out/a/b.txt").read_bytes() == b"one"
    assert names(tmp_path / "out") == ["a", "c"]


@pytest.mark.parametrize("pack", [pack_tar, pack_zip])
@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "{tmp}/escaped"])
def test_no_member_leaves_the_folder(tmp_path, pack, name):
    pack(tmp_path / "archive", {"fine": b"x", name.format(tmp=tmp_path): b"x"})
    if pack is pack_tar and ".." in name:
        with pytest.raises(UserError, match="leaves its folder"):
            unpack(tmp_path)
        assert names(tmp_path) == ["archive"]
    else:
        unpack(tmp_path)
        assert names(tmp_path) == ["archive", "out"]
        assert len(list((tmp_path / "out").rglob("escaped"))) == 1


def test_links_become_copies_or_nothing(tmp_path):
    links = [("up", str(tmp_path)), ("same", "text")]
    pack_tar(tmp_path / "archive", {"text": b"x", "up/escaped": b"y"}, links)
    unpack(tmp_path)
    assert names(tmp_path) == ["archive", "out"]
    assert (tmp_path / "out/same").read_bytes() == b"x"
    assert not any(path.is_symlink() for path in (tmp_path / "out").rglob("*"))


@pytest.mark.parametrize("pack", [pack_tar, pack_zip])
def test_a_cut_archive_leaves_nothing(tmp_path, pack):
    archive = tmp_path / "archive"
    pack(archive, {str(i): str(3**i).encode() for i in range(500)})
    archive.write_bytes(archive.read_bytes()[:20_000])
    with pytest.raises(UserError, match="damaged"):
        unpack(tmp_path)
    assert names(tmp_path) == ["archive"]


@pytest.mark.parametrize("pack", [pack_tar, pack_zip])
def test_a_bomb_is_refused(tmp_path, pack, monkeypatch):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 0)
    pack(tmp_path / "archive", {"zeros": bytes(3_000_000)})
    with pytest.raises(UserError, match="unpacks to more than"):
        unpack(tmp_path)
