"""Packs the real samples as their publishers do, and records what Tensor2Tensor makes of them.

To record again: python -m tests.data_generators.real_layouts SHARED ORIGINAL_BIN PROBLEM...
"""

import collections
import gzip
import hashlib
import io
import itertools
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from t2t import registry
from t2t.data_generators.datasets import icepahc
from t2t.io import example, mediawiki, tfrecord, treebank

DIGESTS = Path(__file__).parent / "fixtures/original_digests.json"
LM1B = "1-billion-word-language-modeling-benchmark-r13output"
WORDS = "vocab-2016-09-10.txt"


def write_tar(path, members, ending="\n"):
    with tarfile.open(path, "w:gz") as tar:
        for name, lines in members.items():
            content = ("\n".join(lines) + ending).encode()
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def lm1b(shared, folder):
    lines = _lines(shared / "data/lm1b/1b_benchmark.dev.tokens")[:500]
    train = f"{LM1B}/training-monolingual.tokenized.shuffled/news.en-"
    held_out = f"{LM1B}/heldout-monolingual.tokenized.shuffled/news.en"
    members = {f"{train}{n + 1:05d}-of-00100": lines[n:396:99] for n in range(99)}
    members[f"{held_out}-00000-of-00100"] = lines[396:]
    # The joined line is too long for a pack.
    members[f"{held_out}.heldout-00000-of-00050"] = [*lines[396:450], " ".join(lines[450:470])]
    members[f"{held_out}.heldout-00001-of-00050"] = lines[470:]
    write_tar(folder / f"{LM1B}.tar.gz", members)
    counts = collections.Counter(word for line in lines for word in line.split())
    words = ["</S>", "<S>", "<UNK>", *(word for word, count in counts.items() if count > 1)]
    (folder / WORDS).write_text("".join(word + "\n" for word in words), encoding="utf-8")


def ptb(shared, folder):
    members = {}
    for level, (number, part) in itertools.product(
        ["", "char."], enumerate(["train", "valid", "test"])
    ):
        lines = _lines(shared / f"data/ptb/ptb.{level}valid.txt")
        members[f"./simple-examples/data/ptb.{level}{part}.txt"] = lines[number:300:3]
    write_tar(folder / "simple-examples.tgz", members, ending="\n ")


def wiki(shared, folder):
    """Markup stands in for the text: it has blank, short and very long lines."""
    dump = next((shared / "data/wiki/dumps").glob("enwiki-latest-*"))
    articles = (one.wikitext for one in mediawiki.articles(dump) if len(one.wikitext) > 30_000)
    for size, code in enumerate(["de", "en", "fr", "ro"]):
        for split in ("train", "eval", "test"):
            text = next(articles)[: 12_000 + 4000 * size]
            (folder / f"{code}wiki_{split}.txt.gz").write_bytes(gzip.compress(text.encode()))


def pairs(shared, folder):
    for split, name in [("train", "1888.grimur.nar-fic"), ("dev", "1883.voggur.nar-fic")]:
        flat = map(icepahc.flatten, treebank.read_trees(shared / f"data/icepahc/{name}.psd"))
        rows = [f"{' '.join(words)}\t{' '.join(tree)}\n" for words, tree in flat]
        (folder / f"parsing_{split}.pairs").write_text("".join(rows), encoding="utf-8")


def digests(name, data_dir):
    """Of the vocabularies, and of each split's examples, unpacked and in any order."""
    found = {}
    for split in ("train", "dev", "test"):
        paths = sorted(data_dir.glob(f"{name}-{split}-*"))
        records = [record for path in paths for record in tfrecord.read_records(str(path))]
        examples = sorted(one for record in records for one in _unpacked(example.parse(record)))
        if paths:
            found[split] = f"{len(paths)} shards, {len(examples)} examples, {_digest(examples)}"
    pattern = "ice_*" if name.startswith("parsing") else registry.problem(name).vocab_filename
    for path in data_dir.glob(pattern):
        found[path.name] = _digest(path.read_bytes())
    return found


def _unpacked(features):
    if "targets_segmentation" not in features:
        yield [list(features[side]) for side in ("inputs", "targets") if side in features]
        return
    sides = [side for side in ("inputs", "targets") if f"{side}_segmentation" in features]
    for segment in set(features["targets_segmentation"]):
        owners = (zip(features[s], features[f"{s}_segmentation"], strict=True) for s in sides)
        yield [[id_ for id_, owner in side if owner == segment] for side in owners]


def _digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _lines(path):
    return path.read_text(encoding="utf-8").split("\n")


def _record(shared, original_bin, names):
    with tempfile.TemporaryDirectory() as work:
        raw, data = Path(work, "raw"), Path(work, "data")
        raw.mkdir()
        for lay_out in (lm1b, ptb, wiki, pairs):
            lay_out(shared, raw)
        # With these two steps done, Tensor2Tensor has nothing to download.
        (raw / WORDS).rename(raw / f"{WORDS}.en")
        with tarfile.open(raw / f"{LM1B}.tar.gz") as tar:
            tar.extractall(raw, filter="data")
        flags = [f"--problem={','.join(names)}", f"--data_dir={data}", f"--tmp_dir={raw}"]
        subprocess.run([original_bin / "t2t-datagen", *flags], check=True)
        recorded = json.loads(DIGESTS.read_text()) | {name: digests(name, data) for name in names}
    DIGESTS.write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    _record(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
