"""Mathematical Language Understanding (Wangperawong, 2018): arithmetic on two variables."""

from typing import Any

from t2t import registry
from t2t.data_generators import sources, text_files
from t2t.data_generators.text2text import Samples, Text2TextProblem, VocabType, splits
from t2t.errors import UserError
from t2t.metrics.names import Metrics

URL = "https://art.wangperawong.com/mathematical_language_understanding_train.tar.gz"
_MEMBER = "symbolic_math_train.txt"


@registry.register_problem
class AlgorithmicMathTwoVariables(Text2TextProblem):
    """`x=12,y=-5,x*y` to `-60`, as characters. Every eleventh line goes to the dev set."""

    default_model = "transformer"
    default_hparams_set = "transformer_tiny"
    is_generate_per_split = False
    vocab_type = VocabType.CHARACTER

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=10, eval=1)

    def source_files(self, tmp_dir: str) -> list[str]:
        return sources.origins(tmp_dir, URL, _MEMBER)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        [path] = sources.locate(tmp_dir, URL, _MEMBER)
        for number, line in enumerate(text_files.txt_line_iterator(path), 1):
            match line.split(":"):
                case [""]:
                    pass
                case [question, answer] if question and answer:
                    yield {"inputs": question, "targets": answer}
                case _:
                    raise UserError(f"{path}, line {number}: expected EXPRESSION:RESULT.")

    def eval_metrics(self) -> list[str]:
        """BLEU means nothing for a single number, and the dev set is too large to decode."""
        return [name for name in super().eval_metrics() if name != Metrics.BLEU]
