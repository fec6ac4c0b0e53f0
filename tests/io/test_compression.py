import bz2
import gzip
import io
import lzma
import zipfile

import pytest

from t2t.errors import UserError
from t2t.io.lines import is_text, read_lines

TEXT = "größer\n".encode("utf-16")


def zipped(content, names=("folder/", "folder/a.txt", "__MACOSX/._a.txt")):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compressed_text_is_read_unless_it_is_cut(tmp_path, pack):
    path = tmp_path / "a"
    path.write_bytes(pack(TEXT))
    assert list(read_lines(path)) == ["größer"] and is_text(path)
    path.write_bytes(pack(TEXT)[:-12])
    with pytest.raises(UserError, match="damaged or incomplete"):
        list(read_lines(path))


@pytest.mark.parametrize(
    ("names", "message"),
    [("ab", "zip of 2 files"), (["[Content_Types].xml"], "Save it as plain text")],
)
def test_archives_and_workbooks_are_not_text(tmp_path, names, message):
    (tmp_path / "a").write_bytes(zipped(TEXT, names))
    assert not is_text(tmp_path / "a")
    with pytest.raises(UserError, match=message):
        list(read_lines(tmp_path / "a"))
