"""Joins the outputs of an input's sentences into the output of the input."""

from collections.abc import Sequence

import numpy as np

from t2t.inference.paragraphs import Paragraph
from t2t.serving.server.backend import Tensors, stacked
from t2t.serving.server.python_text import PythonText
from t2t.text.text_encoder import EOS_ID, PAD_ID, strip_ids


def join(paragraph: Paragraph, rows: Sequence[Tensors], text: PythonText) -> Tensors:
    """Each row has `outputs`, as text or as ids, and `scores`: of one hypothesis or of several."""
    if len(rows) == 1:
        return rows[0]
    outputs, scores = rows[0]["outputs"], rows[0]["scores"]

    def joined(texts: list[list[str]]) -> list[tuple[str, float]]:
        scored = [
            list(zip(one, row["scores"].ravel().tolist(), strict=True))
            for one, row in zip(texts, rows, strict=True)
        ]
        return paragraph.join(scored, text.is_sampling)

    if outputs.dtype.hasobject:
        best = joined([[one.decode() for one in row["outputs"].ravel()] for row in rows])
        whole = np.array([one.encode() for one, _ in best], object).reshape(outputs.shape)
    else:
        ids = [
            list(map(_content, row["outputs"].reshape(scores.size, -1).tolist())) for row in rows
        ]
        best = joined([list(map(text.output_text, one)) for one in ids])
        # A vocabulary of words cannot spell a line break, so there the ids just follow each other.
        plain = joined([[" ".join(map(str, beam)) for beam in one] for one in ids])
        beams = [
            text.output_ids(written) or list(map(int, numbers.split()))
            for (written, _), (numbers, _) in zip(best, plain, strict=True)
        ]
        whole = stacked([np.array([*one, EOS_ID], outputs.dtype) for one in beams])
        whole = whole.reshape(*scores.shape, -1)
    totals = np.array([score for _, score in best], scores.dtype).reshape(scores.shape)
    return rows[0] | {"outputs": whole, "scores": totals}


def _content(ids: list[int]) -> list[int]:
    return strip_ids(ids[: ids.index(EOS_ID)] if EOS_ID in ids else ids, [PAD_ID])
