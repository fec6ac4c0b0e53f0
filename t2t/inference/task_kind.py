"""What differs between kinds of task. Each folder of `t2t/tasks` declares one as `KIND`."""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from t2t.checkpoints.experiment import Experiment
from t2t.hparams import HParams
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions

if TYPE_CHECKING:
    from t2t.exporting.saved_model import Signatures
    from t2t.pipeline.examples import Split


class Evaluation(NamedTuple):
    """What the trainer tells an `OutputEvaluator`."""

    run: Experiment
    model: Any
    split: "Split"
    decode_overrides: str
    metrics: Sequence[str]  # Those that the problem and the model ask for.
    make_decoder: Callable[[], LoadedModel]  # It decodes with the model's current weights.


class OutputEvaluator:
    """Measures a model's own outputs, which a pass over batches with given targets cannot do.

    This base class measures nothing.
    """

    names: Sequence[str] = ()
    headline: str | None = None  # If None, the model's `headline_metric` chooses checkpoints.

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation

    @property
    def tokenizers(self) -> Mapping[str, str]:
        """The tokenizer of each text metric. Scores with different ones cannot be compared."""
        return {}

    def measure(self, max_examples: int | None) -> dict[str, float]:
        return {}

    def record_samples(self, step: int, count: int) -> None:
        """Shows `count` outputs in TensorBoard, if they suit it."""


@dataclasses.dataclass(frozen=True)
class TaskKind:
    """Declaring one must not import TensorFlow, so most of its functions are `lazy`."""

    # (run, models, step, use_xla=False): what `t2t.load` returns. Several models are an ensemble.
    load: Callable[..., LoadedModel]
    # (model, options, output_options, prefix_file=None): decodes `options.decode_from_file`.
    # It returns the path of the text file that it wrote, if any.
    decode_file: Callable[..., str | None]
    # Decodes the stored examples of a split. The name is None if no flag asks for one.
    decode_split: Callable[[Any, str | None, HParams, OutputOptions], None]
    # The signatures of a SavedModel, for a run, its model and the decode hparams to fix.
    signatures: Callable[[Experiment, Any, HParams], "Signatures"]
    evaluator: Callable[[Evaluation], OutputEvaluator] = OutputEvaluator
    # Whether a run's features call for this kind. Otherwise only a `Family` can choose it.
    matches: Callable[[Experiment], bool] = lambda run: False
    reads_text: bool = True
    has_codec: bool = True  # Whether the server may turn its texts into one feature of ids.
    # Fills in the defaults that an export stores among its decode hparams.
    export_options: Callable[[Experiment, HParams], HParams] = lambda run, options: options
    # Is equal for runs that turn one input into the same values, as an ensemble's must.
    preprocessing: Callable[[Experiment], object] = lambda run: None


def lazy(name: str) -> Callable[..., Any]:
    """Returns the function or class `module:name`, without importing it until it is called."""
    return lambda *args, **kwargs: pkgutil.resolve_name(name)(*args, **kwargs)


def of(run: Experiment) -> TaskKind:
    """Returns the kind that the model's family names, or else the one that matches the run."""
    if name := run.family.task_kind and run.family.task_kind(run.task):
        return importlib.import_module(name).KIND
    package = importlib.import_module("t2t.tasks")
    folders = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    kinds = [importlib.import_module(folder.name).KIND for folder in folders]
    [kind] = (kind for kind in kinds if kind.matches(run))
    return kind
