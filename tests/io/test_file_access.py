"""All file access goes through t2t.io.files, or gs:// paths would break somewhere unseen."""

import ast
import re
from pathlib import Path

import pytest

import t2t

ROOT = Path(t2t.__file__).parent
DIRECT = re.compile(
    r"(io\.|os\.|gzip\.|bz2\.|lzma\.|tarfile\.)?open|(pathlib\.)?Path|glob\.i?glob"
    r"|shutil\.(copy|copy2|copyfile|copytree|move|rmtree)"
    r"|os\.path\.(l?exists|isdir|isfile|getsize|getmtime|abspath|realpath|normpath|samefile)"
    r"|os\.(listdir|scandir|walk|stat|remove|unlink|rename|replace|makedirs|mkdir|rmdir|utime)"
    r"|os\.(access|chmod|symlink)|.*\.io\.gfile\..*|.*\.io\.(read|write)_file"
)
# These are right when given a local copy, so their file must show that it takes one.
NEEDS_COPY = re.compile(
    r".*\.(TFRecordDataset|load_checkpoint|safe_open|saved_model\.load)|np\.(load|memmap|fromfile)"
)
TAKES_COPY = re.compile(r"files\.local_copy")
# What handles only paths on this machine, and why.
LOCAL = {
    "accelerators.py": "device files",
    "io/files.py": "the file layer",
    "io/disk.py": "its local side",
    "io/gcs/*": "the cache, and files to upload",
    "io/locks.py": "local locks",
    "io/archives.py": "a staged folder",
    "checkpoints/lock.py": "the lock file of a local folder",
    "checkpoints/source_run.py": "the parents of a local folder",
    "checkpoints/vocabularies.py": "links to local copies",
    "inference/ctranslate2_convert.py": "the cache of converted models",
    "io/compression.py": "open streams",
    "io/download.py": "the unfinished download",
    "data_generators/engine/shard_writing.py": "scratch files",
    "data_generators/own_files/noise.py": "a temporary file of hashes",
    "data_generators/beam_runner.py": "permissions",
    "pipeline/tensorflow_source.py": "tensors.local_paths hands it copies",
    "data_generators/windows.py": "tensors.local_paths hands it copies",
    "serving/server/saved_model_backend.py": "loading hands it a copy",
    "training/tuning/*": "a search refuses gs://",
    "compat/tf1/gfile.py": "TensorFlow's errors for local paths",
    "compat/usr_dir.py": "code",
    "compat/old_code.py": "code",
    "compat/__main__.py": "code",
    "bin/usr_flags.py": "code",
    "data_generators/engine/staging.py": "the folders around a local data_dir",
    "data_generators/image_sources.py": "open streams",
    "data_generators/datasets/imagenet_sources.py": "bytes in memory",
    "bin/command.py": "the null device",
    "runtime.py": "standard error",
}


def dotted(node):
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return getattr(node, "id", "?")


def direct_uses(source):
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute | ast.Call):
            names.add(dotted(getattr(node, "func", node)))
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    patterns = [DIRECT] if TAKES_COPY.search(source) else [DIRECT, NEEDS_COPY]
    return sorted(name for name in names if any(one.fullmatch(name) for one in patterns))


@pytest.mark.parametrize(
    "source",
    ["open(path)", "filter(os.path.isfile, paths)", "from glob import glob", "np.load(path)"],
)
def test_direct_access_is_seen(source):
    assert direct_uses(source)


def test_files_are_reached_only_through_the_file_layer():
    excused = {path for pattern in LOCAL for path in ROOT.glob(pattern)}
    found = {
        str(path.relative_to(ROOT)): uses
        for path in set(ROOT.rglob("*.py")) - excused
        if (uses := direct_uses(path.read_text("utf-8")))
    }
    assert not found, "Use t2t.io.files, or add the file to LOCAL if its paths cannot be gs://."
