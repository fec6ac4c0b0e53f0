import numpy as np
import pytest

from t2t import backend, settings
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators import generation, text_problems
from t2t.data_generators.task import Task
from t2t.pipeline.evaluation import EvaluationBatches
from t2t.pipeline.examples import Split
from t2t.training.evaluation import Evaluator

pytestmark = pytest.mark.jax

SIZES = "num_hidden_layers=1,hidden_size=8,filter_size=8,num_heads=1,batch_size=64"
LENGTHS = [2, 2, 3, 5, 9, 9, 12, 13]


class Letters(text_problems.Text2TextProblem):
    name, vocab_type, is_generate_per_split = "letters", "character", True
    dataset_splits = ({"split": "train", "shards": 1}, {"split": "eval", "shards": 1})

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return ({"inputs": "ab" * (n // 2), "targets": "c" * n} for n in LENGTHS)

    def eval_metrics(self):
        return ["accuracy", "mean_id"]

    @property
    def all_metrics_fns(self):
        """It does not heed the weights, so any further padding would change it."""
        return {"mean_id": lambda logits, labels, weights_fn: (labels, 1.0)}


def test_scores_are_those_of_the_batches_as_they_are_read(tmp_path):
    problem, folder = Letters(), str(tmp_path)
    generation.generate(problem, folder, folder)
    hparams = settings.build_hparams("transformer_base", SIZES).replace(data_dir=folder)
    task = Task.of(problem, hparams)
    encoders = problem.get_feature_encoders()
    run = Experiment(folder, "letters", "transformer", None, hparams, folder, task, encoders)
    vars(run)["problem"] = problem
    model = run.build_model()
    evaluator = Evaluator(run, model, "eval", "", make_decoder=None)
    source = EvaluationBatches(Split(problem, task, hparams, folder, "eval"))
    batches, specs = list(source), [source.spec]
    losses = backend.function(lambda batch: model(batch).losses["targets"], [model], specs)
    sums = [float(losses(batch)) for batch in batches]
    for steps in (2, None):
        scores = evaluator.evaluate(steps)
        targets = np.concatenate([batch["targets"].ravel() for batch in batches[:steps]])
        assert scores["loss"] == pytest.approx(sum(sums[:steps]) / (targets > 0).sum(), rel=1e-5)
        assert scores["mean_id"] == pytest.approx(targets.mean())
        examples = sum(len(batch["targets"]) for batch in batches[:steps])
        assert evaluator.details == ({"partial": True, "examples": examples} if steps else {})
