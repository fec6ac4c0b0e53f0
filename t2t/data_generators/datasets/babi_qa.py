"""The 20 bAbI tasks (Weston et al., 2015): questions on short stories, with one-word answers."""

import collections
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from t2t import registry
from t2t.data_generators import array_ops, inspection, sources, tensors, text_files
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.text2text import Samples, VocabType, splits
from t2t.data_generators.text_problems import QuestionAndContext2TextProblem
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.metrics.names import Metrics
from t2t.tensors import Features
from t2t.text import tokenizer
from t2t.text.text_encoder import as_text
from t2t.text.token_encoder import TokenTextEncoder

# The mirror that Keras's examples use. The author's own address no longer answers.
URL = "https://s3.amazonaws.com/text-datasets/babi_tasks_1-20_v1-2.tar.gz"

# A name for each choice of words. tools/update_registry_index.py reads this.
PROBLEM_PATTERN = (
    "babi_qa_concat_{TASK}_{SIZE}",
    {
        "TASK": """all_tasks task1 task2 task3 task4 task5 task6 task7 task8 task9 task10 task11
            task12 task13 task14 task15 task16 task17 task18 task19 task20""",
        "SIZE": "1k 10k",
    },
)

_FOLDER = "tasks_1-20_v1-2"
_TITLES = """all-tasks single-supporting-fact two-supporting-facts three-supporting-facts
    two-arg-relations three-arg-relations yes-no-questions counting lists-sets simple-negation
    indefinite-knowledge basic-coreference conjunction compound-coreference time-reasoning
    basic-deduction basic-induction positional-reasoning size-reasoning path-finding
    agents-motivations"""
_STEMS = {f"qa{number}": f"qa{number}_{title}" for number, title in enumerate(_TITLES.split())}
_ALL_TASKS = "qa0"
_LINE = re.compile(r"(?P<number>\d+) (?P<text>[^\t]+)(\t(?P<answer>[^\t]+)\t[^\t]*)?")


class BabiQa(QuestionAndContext2TextProblem):
    """The answer is a class, and the classes are the words. The test set serves as the dev set."""

    babi_subset: str  # A folder of the archive, such as `en` or `en-10k`.
    babi_task_id: str  # `qa1` to `qa20`, or `qa0` for all.
    joint_training = True  # Whether it trains on all tasks, whichever it is evaluated on.

    default_model = "transformer_encoder"
    default_hparams_set = "transformer_labels"
    dev_is_test_set = True
    is_generate_per_split = True
    vocab_type = VocabType.TOKEN

    def __init__(self, was_reversed: bool = False, was_copy: bool = False) -> None:
        if was_reversed or was_copy:
            raise UserError("A bAbI problem has no _rev or _copy form.")
        super().__init__()

    def dataset_filename(self) -> str:
        return f"babi_qa_{self.babi_subset}_{_STEMS[self.babi_task_id]}"

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=1, eval=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        members = [*self._members(DatasetSplit.TRAIN), *self._members(DatasetSplit.EVAL)]
        found = (sources.origins(tmp_dir, URL, one, _archive(tmp_dir))[0] for one in members)
        return list(dict.fromkeys(found))

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        path = os.path.join(data_dir, self.vocab_filename)
        if not files.exists(path):
            texts = self.generate_text_for_vocab(data_dir, tmp_dir)
            counts = collections.Counter(word for text in texts for word in text.split())
            words = sorted(counts, key=lambda word: (-counts[word], word))
            TokenTextEncoder(None, vocab_list=words).store_to_file(path)
        return self._questions(tmp_dir, dataset_split)

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterable[str]:
        for split in (DatasetSplit.TRAIN, DatasetSplit.EVAL):
            for sample in self._questions(tmp_dir, split):
                yield from sample.values()

    def generate_encoded_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        for sample in super().generate_encoded_samples(data_dir, tmp_dir, dataset_split):
            yield sample | {"targets": sample["targets"][:-1]}  # A class has no EOS.

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        super().hparams(defaults, unused_model_hparams)
        defaults.modality["targets"] = ModalityType.CLASS_LABEL

    def stored_ids(self) -> dict[str, tensors.StoredIds]:
        return super().stored_ids() | {"targets": tensors.StoredIds("targets", 1)}

    def eval_metrics(self) -> list[str]:
        return [Metrics.ACC]

    def _members(self, split: str) -> list[str]:
        is_training = split == DatasetSplit.TRAIN
        takes_all = self.babi_task_id == _ALL_TASKS or (is_training and self.joint_training)
        tasks = [one for one in _STEMS if one != _ALL_TASKS] if takes_all else [self.babi_task_id]
        part = "train" if is_training else "test"
        return [f"{_FOLDER}/{self.babi_subset}/{_STEMS[task]}_{part}.txt" for task in tasks]

    def _questions(self, tmp_dir: str, split: str) -> Samples:
        for member in self._members(split):
            yield from _read_questions(sources.locate(tmp_dir, URL, member, _archive(tmp_dir))[0])


class BabiQaConcat(BabiQa):
    """The model's input is the question, the id 2, and the story so far."""

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        encoders = super().feature_encoders(data_dir)
        return encoders | {"inputs": StoryEncoder(self._vocab_path(data_dir))}

    def hparams(self, defaults: HParams, unused_model_hparams: HParams) -> None:
        super().hparams(defaults, unused_model_hparams)
        del defaults.modality["context"], defaults.vocab_size["context"]

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Any:
        ops = array_ops.of(*example.values())
        # The question's own EOS is dropped, since exports and servers read up to the first.
        question = ops.append(example["inputs"][:-1], self.QUESTION_SEPARATOR_ID)
        inputs = ops.concatenate([question, example["context"]], axis=0)
        joined = {"inputs": inputs, "targets": example["targets"]}
        return super().preprocess_example(joined, mode, hparams)

    def joined_examples(self, data_dir: str) -> Samples:
        """The training examples at the length that a model reads. See `lengths.Sample`."""
        for example in inspection.stored_examples(self, data_dir, DatasetSplit.TRAIN):
            yield example | {"inputs": example["inputs"] + example["context"]}


class StoryEncoder(TokenTextEncoder):
    """Turns a story with a question, as people write them, into the input of `BabiQaConcat`."""

    def encode(self, s: str) -> list[int]:
        sentences = re.split(r"(?<=[.?]) ", _spaced(as_text(s)))
        questions = [one for one in sentences if one.endswith("?")]
        story = " ".join(one for one in sentences if not one.endswith("?"))
        if not (questions and story):
            return super().encode(" ".join(sentences))
        separator = BabiQaConcat.QUESTION_SEPARATOR_ID
        return [*super().encode(questions[-1]), separator, *super().encode(story)]


def _archive(tmp_dir: str) -> str | None:
    """The author's name for the archive, if a file of that name is at hand."""
    name = f"{_FOLDER}.tar.gz"
    return name if files.exists(os.path.join(tmp_dir, name)) else None


def _spaced(text: str) -> str:
    return " ".join(" ".join(tokenizer.encode(text)).split())


def _read_questions(path: str) -> Iterator[dict[str, str]]:
    """Lines are numbered within their story. A question has its answer and clues after tabs."""
    story: list[str] = []
    for number, line in enumerate(text_files.txt_line_iterator(path), 1):
        if not line:
            continue
        if not (found := _LINE.fullmatch(line)):
            raise UserError(f"{path}, line {number}: expected a numbered sentence or question.")
        if int(found["number"]) == 1:
            story = []
        text = _spaced(found["text"])
        if found["answer"]:  # A list such as "milk,apple" is one class.
            answer = found["answer"].replace(",", "")
            yield {"context": " ".join(story), "inputs": text, "targets": answer}
        else:
            story.append(text)


def _register_tasks() -> None:
    pattern, words = PROBLEM_PATTERN
    subsets = dict(zip(words["SIZE"].split(), ["en", "en-10k"], strict=True))
    tasks = zip(words["TASK"].split(), _STEMS, strict=True)
    for (task, task_id), size in itertools.product(tasks, subsets):
        name = pattern.format(TASK=task, SIZE=size)
        fields = {"babi_task_id": task_id, "babi_subset": subsets[size], "__module__": __name__}
        registry.register_problem(name)(type(name, (BabiQaConcat,), fields))


_register_tasks()
