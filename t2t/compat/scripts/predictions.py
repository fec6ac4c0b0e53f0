"""Decodes a batch of features, in the shapes that Tensor2Tensor took and returned."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from t2t.errors import UserError
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.loaded_model import LoadedModel


def predict(
    model: LoadedModel, features: Mapping[str, Any], options: Mapping[str, Any], top_beams: int
) -> dict[str, np.ndarray]:
    """Returns `outputs`, [batch, length], and `scores`. Several beams add an axis to each."""
    task, options = model.experiment.task, {**options, "identity_output": True}
    if "decode_length" in features:
        options["extra_length"] = int(np.max(features["decode_length"]))
    top_beams = 1 if task.is_classification else top_beams
    settings = decode_hparams(**options | {"return_beams": top_beams > 1})
    source = features.get("inputs")
    if source is None and not task.has_inputs:
        source = features.get("targets", features.get("infer_targets"))  # A prompt.
    if source is None:
        raise UserError(f"The features have no inputs, only {sorted(features)}.")
    if "partial_targets" in features and model.experiment.hparams.prepend_mode == "none":
        raise UserError(
            "For partial_targets, use t2t.load(run_folder).decode(texts, prefixes=...)."
        )

    if labels_images := getattr(model, "decode_preprocessed", None):
        found = labels_images(list(np.asarray(source)), settings)
    elif model.purpose or task.shapes:
        raise UserError("This model does not read text. Use t2t.load(run_folder).")
    else:
        rows = [np.trim_zeros(np.ravel(row), "b").tolist() for row in np.asarray(source)]
        size = task.vocab_sizes["inputs" if task.has_inputs else "targets"]
        if not all(isinstance(id_, int) and 0 <= id_ < size for row in rows for id_ in row):
            raise UserError(f"The features must hold ids from 0 to {size - 1}.")
        found = model.decode_ids(rows, settings)

    beams = [one[:top_beams] for one in found]
    ids = [[hypothesis.text.split() for hypothesis in one] for one in beams]
    length = max(len(output) for one in ids for output in one)
    outputs = np.zeros((len(ids), top_beams, length), "int64")
    scores = np.full((len(ids), top_beams), -np.inf, "float32")
    for row, hypotheses in enumerate(beams):
        for rank, hypothesis in enumerate(hypotheses):
            outputs[row, rank, : len(ids[row][rank])] = list(map(int, ids[row][rank]))
            scores[row, rank] = hypothesis.score
    if task.is_classification:
        return {"outputs": outputs[..., None], "scores": np.log(scores[:, 0])}
    if top_beams > 1:
        return {"outputs": outputs, "scores": scores}
    return {"outputs": outputs[:, 0], "scores": scores[:, 0]}
