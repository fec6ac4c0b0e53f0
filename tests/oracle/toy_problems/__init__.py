"""A usr_dir as Tensor2Tensor's users wrote one. Both programs import it unchanged."""

import random

from tensor2tensor.data_generators import multi_problem, text_problems
from tensor2tensor.utils import registry

WORDS = "red green blue dog cat bird".split()


def sentences(split):
    draw = random.Random(len(split)).random
    for _ in range(400 if split == "train" else 24):
        yield [WORDS[int(draw() * len(WORDS))] for _ in range(1 + int(draw() * 4))]


class Small:
    approx_vocab_size = 64
    is_generate_per_split = True
    dataset_splits = ({"split": "train", "shards": 1}, {"split": "eval", "shards": 1})


@registry.register_problem
class ToyText(Small, text_problems.Text2SelfProblem):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return ({"targets": " ".join(words)} for words in sentences(dataset_split))


class SameWords(Small):
    use_vocab_from_other_problem = ToyText()


@registry.register_problem
class ToyFirstWord(SameWords, text_problems.Text2TextProblem):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for words in sentences(dataset_split):
            yield {"inputs": " ".join(words), "targets": words[0] + " " + words[0]}


@registry.register_problem
class ToyHasDog(SameWords, text_problems.Text2ClassProblem):
    num_classes = 2

    def class_labels(self, data_dir):
        return ["other", "canine"]

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for words in sentences(dataset_split):
            yield {"inputs": " ".join(words), "label": int("dog" in words)}


@registry.register_problem
class ToyTasks(multi_problem.MultiProblem):
    def __init__(self, was_reversed=False, was_copy=False):
        super().__init__(was_reversed, was_copy)
        self.task_list.append(ToyText())
        self.task_list.append(ToyFirstWord())
        self.task_list.append(ToyHasDog())

    @property
    def vocab_type(self):
        return text_problems.VocabType.SUBWORD


@registry.register_problem
class ToyDogShare(SameWords, text_problems.Text2RealProblem):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for words in sentences(dataset_split):
            shares = [words.count(word) / len(words) for word in ("dog", "cat")]
            yield {"inputs": " ".join(words), "targets": shares[: self.ntasks]}


@registry.register_problem
class ToyPetShares(ToyDogShare):
    ntasks = 2
