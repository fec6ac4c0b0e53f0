"""Language models with a second task. Tensor2Tensor's guide to `MultiProblem` starts from these."""

from t2t import registry
from t2t.data_generators.datasets import cnn_dailymail, imdb, lm1b, wiki_lm
from t2t.data_generators.multi_problem import MultiProblem
from t2t.data_generators.problem import Problem


class _FixedTasks(MultiProblem):
    tasks: tuple[type[Problem], ...]

    def __init__(self, was_reversed: bool = False, was_copy: bool = False) -> None:
        super().__init__(was_reversed, was_copy)
        self.task_list = [task() for task in self.tasks]


@registry.register_problem
class LanguagemodelLm1bSentimentIMDB(_FixedTasks):
    tasks = (lm1b.LanguagemodelLm1bCharacters, imdb.SentimentIMDBCharacters)


@registry.register_problem
class LanguagemodelEnWikiLMSummarizeCnndmSubwords(_FixedTasks):
    tasks = (wiki_lm.LanguagemodelEnWiki32k, cnn_dailymail.SummarizeCnnDailymailWikiLMSharedVocab)


@registry.register_problem
class LanguagemodelEnWikiLMSummarizeCnndmSubwords64k(_FixedTasks):
    tasks = (
        wiki_lm.LanguagemodelEnWiki64k,
        cnn_dailymail.SummarizeCnnDailymailWikiLMSharedVocab64k,
    )
