"""Runs a problem's `decode_hooks`, and records what they return for TensorBoard."""

import dataclasses
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

from t2t import registry
from t2t.data_generators.translate import compute_bleu_summaries
from t2t.errors import UserError
from t2t.exporting import exports
from t2t.hparams import HParams
from t2t.inference.loaded_model import LoadedModel

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DecodeHookArgs:
    problem: Any
    output_dirs: list[str]
    hparams: HParams
    decode_hparams: HParams
    predictions: list[Any]
    estimator: None = None


def run_decode_hooks(
    model: LoadedModel, options: HParams, predictions: list[Any], folder_name: str
) -> None:
    run = model.experiment
    is_known = registry.parse_problem_name(run.problem_name).base_name in registry.list_problems()
    problem = registry.problem(run.problem_name) if is_known else None
    hooks: list[Callable[..., Any]] = list(problem.decode_hooks) if problem else []
    if options.decode_reference and not hooks:
        hooks = [compute_bleu_summaries]

    folder = os.path.join(run.folder, folder_name)
    arguments = DecodeHookArgs(problem, [folder], run.hparams, options, predictions)
    scalars: dict[str, float] = {}
    for hook in hooks:
        result = hook(arguments) or {}
        # Hooks written for Tensor2Tensor return a list of `tf.Summary.Value`.
        scalars |= (
            result if isinstance(result, Mapping) else {v.tag: v.simple_value for v in result}
        )
    if not scalars:
        return
    logger.info("%s", ", ".join(f"{tag} {value:.4g}" for tag, value in scalars.items()))
    if exports.find(run.folder) or run.is_as_published:  # Neither is ever changed.
        return
    from t2t.io.summaries import SummaryWriter  # TensorBoard is slow to import.

    try:
        with SummaryWriter(folder) as writer:
            writer.scalars(scalars, model.step)
    except (UserError, OSError) as error:
        logger.warning("The scores were not recorded for TensorBoard. %s", error)
