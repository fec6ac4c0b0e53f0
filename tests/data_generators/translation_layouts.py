"""Packs real samples as the translation corpora are published, and records Tensor2Tensor's data.

To record again: python -m tests.data_generators.translation_layouts SHARED ORIGINAL_BIN [PREFIX]
"""

import collections
import gzip
import hashlib
import io
import itertools
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

from t2t import registry
from t2t.data_generators.datasets import translate_enzh
from t2t.io import example, tfrecord, tmx

DIGESTS = Path(__file__).parent / "fixtures/translation_digests.json"
# Tensor2Tensor's class for this name lacks its corpora, and fails.
WITHOUT_ORIGINAL = "translate_ende2018_wmt32k"
PAIRS_A_CORPUS = 40

ORIGINAL = """
import itertools, os, sys
from tensor2tensor.data_generators import generator_utils
from tensor2tensor import problems

def never_download(directory, filename, uri):
    assert os.path.exists(os.path.join(directory, filename)), filename
    return os.path.join(directory, filename)

generator_utils.maybe_download = never_download
itertools.izip = zip  # Its cleaner still calls this function of Python 2.
os.mkdir("data.plaintext-format")  # Its search for CzEng fails without this folder.
for name in sys.argv[3:]:
    problems.problem(name).generate_data(sys.argv[1], sys.argv[2])
"""


def problem_names():
    names = registry.list_problems()
    return [n for n in names if re.match("translate_en[a-z]{2}", n) and "multi30k" not in n]


def write_archives(shared, folder):
    """Gives each corpus of each problem its own pairs. Returns them, by the corpus's files."""
    problems = map(registry.problem, problem_names())
    rows = [
        row
        for one in problems
        for split in ("train", "eval")
        for row in one.source_data_files(split)
    ]
    rows += translate_enzh._CWMT_TRAIN_DATASETS + translate_enzh._UN_TRAIN_DATASETS
    archives, pairs = collections.defaultdict(dict), {}
    for url, names in rows:
        members, pairs[tuple(names)] = _members(shared / "data/wmt", names)
        archives[os.path.basename(url)] |= members
    for name, members in archives.items():
        _pack(folder / name, members)
    return pairs


def digests(problem, folder):
    """Returns the hashes of a problem's vocabularies, and of each split's examples in any order."""
    found = {}
    stem = problem.vocab_filename if problem.vocab_type != "character" else "none"
    for path in sorted(folder.glob(stem + "*")):
        found[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    for split in ("train", "eval"):
        paths = problem.data_files(str(folder), split)
        records = itertools.chain.from_iterable(map(tfrecord.read_records, paths))
        pairs = sorted(pair for record in records for pair in _unpacked(example.parse(record)))
        digest = hashlib.sha256(repr(pairs).encode()).hexdigest()[:16]
        found[split] = f"{len(pairs)} in {len(paths)} shards, {digest}"
    return found


def _unpacked(features):
    def texts(side):
        ends = [0, *(i + 1 for i, id_ in enumerate(features[side]) if id_ == 1)]
        return [features[side][start:end] for start, end in itertools.pairwise(ends)]

    return zip(texts("inputs"), texts("targets"), strict=True)


def _members(wmt, names):
    if names[0] == "tmx":
        units = itertools.islice(tmx.read_units(str(wmt / "tmx/all.en-fr.tmx")), 150, None, 15)
        pairs = [(dict(unit)["en"], dict(unit)["fr"]) for _, unit in units]
        return {names[1]: _paracrawl(pairs)}, pairs
    if names[0].endswith(".sgm"):
        stem = wmt / "sgm/newstest2014-deen"
        sides = [_lines(Path(f"{stem}-{side}.sgm"))[:60] for side in ("src.en", "ref.de")]
        return dict(zip(names, sides, strict=True)), None
    stem = "eng-zho/newstest2018" if re.search("zh|cwmt", str(names)) else "eng-deu/newstest2013"
    sides = [_lines(wmt / f"news/{stem}.{side}") for side in (stem[:3], stem[4:7])]
    start = int(hashlib.sha256(str(names[-1]).encode()).hexdigest(), 16) % 2900
    pairs = list(zip(*sides, strict=True))[start : start + PAIRS_A_CORPUS]
    # Crawled corpora have empty sides, and several sentences on a line.
    pairs += [(pairs[0][0], ""), tuple(map(" ".join, zip(*pairs[1:3], strict=True)))]
    if names[0] == "tsv":
        rows = [f"news-b{n}-00train\t1.0\t{other}\t{en}" for n, (en, other) in enumerate(pairs)]
        return {names[3].replace("*", f"0{n}"): rows[n::2] for n in range(2)}, pairs
    return dict(zip(names, zip(*pairs, strict=True), strict=True)), pairs


def _paracrawl(pairs):
    lines = ['<?xml version="1.0"?>', '<tmx version="1.4">', '<header srclang="en"/>', "<body>"]
    for number, pair in enumerate(pairs):
        lines += [f'   <tu tuid="{number}" datatype="Text">', '    <prop type="score">0.8</prop>']
        for language, text in zip(("en", "de"), pair, strict=True):
            text = escape(text, {"'": "&amp; apos;", '"': "&amp;quot;"})
            lines += [f'    <tuv xml:lang="{language}">', f"     <seg>{text}</seg>", "    </tuv>"]
        lines.append("   </tu>")
    return [*lines, "</body>", "</tmx>"]


def _pack(path, members):
    contents = {}
    for name, lines in members.items():
        content = "".join(line + "\n" for line in lines).encode()
        contents[name] = gzip.compress(content) if name.endswith(".gz") else content
    if path.name in contents:
        path.write_bytes(contents[path.name])
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as tar:
            for name, content in contents.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))


def _lines(path):
    return path.read_bytes().decode().split("\n")[:-1]


def record(shared, original_bin, prefix="translate"):
    # Its Chinese 32k problem adds corpora to the table of the 8k one, so it runs after that.
    names = [n for n in problem_names()[::-1] if n.startswith(prefix) and n != WITHOUT_ORIGINAL]
    recorded = json.loads(DIGESTS.read_text()) if DIGESTS.exists() else {}
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as tmp:
        write_archives(Path(shared), Path(tmp))
        command = [f"{original_bin}/python", "-c", ORIGINAL, data, tmp, *names]
        subprocess.run(command, check=True, cwd=tmp)  # The checkout has a tensor2tensor too.
        recorded |= {name: digests(registry.problem(name), Path(data)) for name in names}
    DIGESTS.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    record(*sys.argv[1:])
