"""News stories and their highlights (Hermann et al., 2015), as See et al. (2017) split them."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

from t2t import registry
from t2t.data_generators import sources, text_files
from t2t.data_generators.datasets import wiki_lm
from t2t.data_generators.engine import session
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, Text2TextProblem, splits
from t2t.errors import UserError
from t2t.io import files
from t2t.metrics.names import Metrics

# The makers' own copies are on Google Drive, which answers a program with a warning page.
STORIES_URL = (
    "https://huggingface.co/datasets/abisee/cnn_dailymail/resolve/"
    "11343c3752184397d56efc19a8a7cceb68089318/data/"
)
LISTS_URL = "https://raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/"

_SITES = ("cnn", "dailymail")
_LISTS = {"train": "all_train.txt", "eval": "all_val.txt", "test": "all_test.txt"}
_PLAIN_TEXT = {"eval": "cnndm.dev", "test": "cnndm.test"}
_HIGHLIGHT = "@highlight"
_SENTENCE_ENDS = tuple(".!?'`\")\u2019\u201d")


@registry.register_problem
class SummarizeCnnDailymail32k(Text2TextProblem):
    """Articles to their highlights, with case and names as published."""

    default_model = "transformer"
    default_hparams_set = "transformer_prepend"
    is_generate_per_split = True

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=100, eval=10, test=10)

    def source_files(self, tmp_dir: str) -> list[str] | None:
        if any(files.is_dir(os.path.join(tmp_dir, site, "stories")) for site in _SITES):
            return None  # Reading 300,000 files to see whether they changed would save little.
        names = [*(f"{site}_stories.tgz" for site in _SITES), *_LISTS.values()]
        return [os.path.join(tmp_dir, name) for name in names]

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterable[str]:
        samples = self._samples_for_vocab(data_dir, tmp_dir)
        return ("{inputs} {targets}".format_map(sample) for sample in samples)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        samples = session.without_skipped(
            map(_read_story, _story_paths(tmp_dir, _LISTS[dataset_split])),
            lambda sample: all(sample.values()),
            _LISTS[dataset_split],
            "without an article or highlights",
        )
        if dataset_split == DatasetSplit.TRAIN:
            return samples
        held = list(samples)
        stem = os.path.join(sources.writable(tmp_dir), _PLAIN_TEXT[dataset_split])
        for side, extension in [("inputs", "source"), ("targets", "target")]:
            files.write_text(f"{stem}.{extension}", "".join(one[side] + "\n" for one in held))
        return held

    def eval_metrics(self) -> list[str]:
        decoded = [Metrics.ROUGE_L, Metrics.ROUGE_1, Metrics.ROUGE_2]
        return [*decoded, *super().eval_metrics(), Metrics.ROUGE_2_F, Metrics.ROUGE_L_F]


@registry.register_problem
class SummarizeCnnDailymailWikiLMSharedVocab(SummarizeCnnDailymail32k):
    use_vocab_from_other_problem = wiki_lm.LanguagemodelEnWiki32k()


@registry.register_problem
class SummarizeCnnDailymailWikiLMSharedVocab64k(SummarizeCnnDailymail32k):
    use_vocab_from_other_problem = wiki_lm.LanguagemodelEnWiki64k()


@registry.register_problem
class SummarizeCnnDailymailWikiLMMultiVocab64k(SummarizeCnnDailymail32k):
    use_vocab_from_other_problem = wiki_lm.LanguagemodelDeEnFrRoWiki64k()


def _story_paths(tmp_dir: str, list_name: str) -> list[str]:
    """A story's file is named after the SHA-1 of its address."""
    by_name = {
        os.path.basename(path): path
        for site in _SITES
        for path in sources.locate(
            tmp_dir, f"{STORIES_URL}{site}_stories.tgz", f"{site}/stories/*.story"
        )
    }
    listing = sources.maybe_download(tmp_dir, list_name, LISTS_URL + list_name)
    addresses = filter(None, text_files.txt_line_iterator(listing))
    names = [f"{hashlib.sha1(one.encode()).hexdigest()}.story" for one in addresses]
    found = [by_name[name] for name in names if name in by_name]
    session.report_skipped(list_name, "listed but not among the stories", len(names) - len(found))
    return found


def _read_story(path: str) -> dict[str, str]:
    """Everything after the first mark is highlights. Each line gets a full stop if it lacks one."""
    parts: dict[str, list[str]] = {"inputs": [], "targets": []}
    side = "inputs"
    for line in _lines(path):
        if line.startswith(_HIGHLIGHT):
            side = "targets"
        elif line:
            is_ended = line.endswith(_SENTENCE_ENDS) or _HIGHLIGHT in line
            parts[side].append(line if is_ended else f"{line}.")
    return {name: " ".join(lines) for name, lines in parts.items()}


def _lines(path: str) -> Iterator[str]:
    """Strips only ASCII's white space, as Tensor2Tensor did. Many lines end in a no-break space."""
    try:
        for line in files.read_bytes(path).replace(b"\r", b"").split(b"\n"):
            yield line.strip().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8: {error}.") from error
