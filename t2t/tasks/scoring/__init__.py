"""The log-probability of given targets. A model's family chooses this kind."""

import dataclasses

from t2t.inference.task_kind import lazy
from t2t.tasks import text

KIND = dataclasses.replace(
    text.KIND,
    matches=lambda run: False,
    load=lazy("t2t.tasks.scoring.scorer:Scorer.of_models"),
    decode_split=lazy("t2t.tasks.scoring.scorer:score_split"),
    signatures=lazy("t2t.tasks.scoring.signatures:ScorerSignatures.build"),
    has_codec=False,
)
