"""Which metrics an evaluation reports."""

import logging
import math
from collections.abc import Collection, Sequence

from t2t import settings
from t2t.errors import UserError, did_you_mean
from t2t.metrics.corpus import ID_METRICS, TEXT_METRICS
from t2t.metrics.masked import SUMMED_METRICS
from t2t.metrics.names import Metrics
from t2t.metrics.perplexity import LIKELIHOOD_METRICS
from t2t.models.model import Model

logger = logging.getLogger(__name__)

# Factors on the mean log-probability of an image's values.
PIXEL_METRICS = {Metrics.BITS_PER_DIM: -1 / math.log(2), Metrics.DMOL_PERPLEXITY: 1.0}
_ALWAYS = (Metrics.NEG_LOG_PERPLEXITY, Metrics.ACC, Metrics.BITS_PER_DIM)


def choose_metrics(model: Model, listed: Sequence[str], custom: Collection[str]) -> list[str]:
    """Returns those that gin names, or else the problem's `listed` and `custom` ones.

    Any that does not suit the model's targets is left out.
    """
    known = {*SUMMED_METRICS, *ID_METRICS, *TEXT_METRICS, *LIKELIHOOD_METRICS, *PIXEL_METRICS}
    known.update(custom)
    from_gin = settings.TrainingParts().metrics
    wanted = [*listed, *custom] if from_gin is None else from_gin
    for name in wanted:
        if name not in known and from_gin:
            raise UserError(f"Unknown metric {name!r}.{did_you_mean(name, known)}")
        if name not in known:
            logger.warning("t2t lacks the metric %s, and leaves it out.", name)
    task = model.task
    makes_images = "targets" in task.shapes
    if task.is_classification or task.shapes or not task.has_inputs:
        known -= TEXT_METRICS.keys()
    if task.is_classification or makes_images:
        known -= LIKELIHOOD_METRICS.keys() - set(custom)
    if not makes_images:
        known -= PIXEL_METRICS.keys()
    if not model.modalities["targets"].is_categorical:
        known &= {Metrics.NEG_LOG_PERPLEXITY, *PIXEL_METRICS, *custom}
    return [name for name in dict.fromkeys([*_ALWAYS, *wanted]) if name in known]
