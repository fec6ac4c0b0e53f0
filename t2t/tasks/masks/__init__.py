"""Filling in [MASK], which is what a pretrained BERT does. Its family chooses this kind."""

from t2t.inference.task_kind import TaskKind, lazy
from t2t.tasks import text

KIND = TaskKind(
    load=lazy("t2t.tasks.masks.mask_filler:MaskFiller"),
    decode_file=text.KIND.decode_file,
    decode_split=text.KIND.decode_split,
    signatures=lazy("t2t.tasks.masks.signatures:MaskSignatures.build"),
)
