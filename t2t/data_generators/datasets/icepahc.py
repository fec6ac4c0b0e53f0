"""Sentences and flat trees from the `.psd` files of the Icelandic Parsed Historical Corpus."""

import logging
import os
import re
from collections.abc import Iterator, Sequence

from t2t.data_generators import sources
from t2t.data_generators.engine import session
from t2t.data_generators.problem import DatasetSplit
from t2t.errors import UserError
from t2t.io import files
from t2t.io.treebank import Tree, read_trees

logger = logging.getLogger(__name__)

ICEPAHC_URL = "https://github.com/antonkarl/icecorpus/archive/refs/heads/master.zip"
_ARCHIVE = "icecorpus-master.zip"
_RELEASES = "icepahc*.zip"
_LAYOUTS = ("*.psd", "psd/*.psd", "finished/*.psd", "*/psd/*.psd", "*/finished/*.psd", "*/*.psd")

# An old text and a modern one each.
_HELD_OUT = {
    DatasetSplit.EVAL: ("1450.judit.", "1883.voggur."),
    DatasetSplit.TEST: ("1210.jartein.", "1888.grimur."),
}
_TENTHS = {DatasetSplit.TRAIN: (0, 8), DatasetSplit.EVAL: (8, 9), DatasetSplit.TEST: (9, 10)}

_NOT_TEXT = frozenset({"CODE", "ID", "LB", "-NONE-"})
_INDICES = re.compile(r"[-=]\d+(?=[-=]|$)")


def local_files(tmp_dir: str) -> list[str]:
    """Returns the texts in `tmp_dir`, or else an archive of them, or nothing."""
    for pattern in (*_LAYOUTS, _RELEASES, _ARCHIVE):
        paths = sources.origins(tmp_dir, "", pattern)
        if files.is_file(paths[0]):
            return paths if pattern in _LAYOUTS else paths[-1:]
    return []


def samples(tmp_dir: str, split: str) -> Iterator[dict[str, str]]:
    """Yields the sentences of a split, with their flat trees."""
    paths = _texts(tmp_dir)
    if len(paths) >= len(_TENTHS):
        for path in _by_split(paths)[split]:
            yield from _sentences(path)
        return
    for path in paths:
        sentences = _sentences(path)
        start, stop = (len(sentences) * tenth // 10 for tenth in _TENTHS[split])
        yield from sentences[start:stop]


def log_splits(tmp_dir: str) -> None:
    paths = _texts(tmp_dir)
    if len(paths) < len(_TENTHS):
        logger.info("There are under three texts, so the last two tenths of each are held out.")
        return
    dev, test = (", ".join(map(os.path.basename, _by_split(paths)[split])) for split in _HELD_OUT)
    logger.info("Holding out %s for development, and %s for testing.", dev, test)


def flatten(tree: Tree) -> tuple[list[str], list[str]]:
    """Returns a tree's words, and its tokens: `LABEL`, a `tag` for each word, `/LABEL`.

    Lemmas, indices, comments and empty elements go, and with them the phrases that they leave
    empty. A word that the corpus splits (`hús$ $ið`) is whole again, with its tags joined by +.
    """
    words: list[str] = []
    tokens: list[str] = []
    last_tag = 0

    def visit(node: Tree) -> None:
        nonlocal last_tag
        label = _INDICES.sub("", node.label)
        is_phrase = label and any(isinstance(child, Tree) for child in node.children)
        start, words_before = len(tokens), len(words)
        tokens.extend([label.upper()] if is_phrase else [])
        for child in node.children:
            if isinstance(child, Tree):
                visit(child)
            elif not label or label in _NOT_TEXT or child == "0" or child.startswith("*"):
                continue
            elif child.startswith("$") and words and words[-1].endswith("$"):
                words[-1] = words[-1][:-1] + _without_lemma(child)[1:]
                tokens[last_tag] += f"+{label.lower()}"
            else:
                words.append(_without_lemma(child))
                last_tag = len(tokens)
                tokens.append(label.lower())
        if len(words) == words_before:
            del tokens[start:]
        elif is_phrase:
            tokens.append(f"/{label.upper()}")

    visit(tree)
    return [word.strip("$") or "$" for word in words], tokens


def _without_lemma(leaf: str) -> str:
    """A leaf is word-lemma, and a word with hyphens has as many in its lemma."""
    parts = leaf.split("-")
    return "-".join(parts[: (len(parts) + 1) // 2]) or leaf


def _sentences(path: str) -> list[dict[str, str]]:
    trees = list(map(flatten, read_trees(path)))
    if not trees:
        raise UserError(f"{path} holds no trees. Replace or remove it.")
    session.report_skipped(path, "trees without words", sum(not words for words, _ in trees))
    return [
        {"inputs": " ".join(words), "targets": " ".join(flat)} for words, flat in trees if words
    ]


def _texts(tmp_dir: str) -> list[str]:
    found = local_files(tmp_dir) or [_ARCHIVE]
    if not found[0].endswith(".zip"):
        return found
    archive = os.path.basename(found[0])
    folder = "finished" if archive == _ARCHIVE else "psd"
    return sources.locate(tmp_dir, ICEPAHC_URL, f"*/{folder}/*.psd", archive)


def _by_split(paths: Sequence[str]) -> dict[str, list[str]]:
    """Where the usual texts are not all there, the last two by name are held out."""
    held = {
        split: [path for path in paths if os.path.basename(path).startswith(names)]
        for split, names in _HELD_OUT.items()
    }
    rest = [path for path in paths if not any(path in texts for texts in held.values())]
    if not (rest and all(held.values())):
        *rest, dev, test = paths
        held = {DatasetSplit.EVAL: [dev], DatasetSplit.TEST: [test]}
    return {DatasetSplit.TRAIN: rest, **held}
