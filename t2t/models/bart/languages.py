"""The language tokens of M2M-100 and NLLB."""

from collections.abc import Mapping
from typing import Any

from t2t.errors import UserError, did_you_mean
from t2t.hparams import HParams
from t2t.text.pretrained_encoder import PretrainedEncoder
from t2t.text.text_encoder import EOS_ID

_ENGLISH = ("eng_Latn", "__en__")  # As NLLB and M2M-100 name it.


def set_start_ids(hparams: HParams, encoders: Mapping[str, Any]) -> None:
    """A multilingual model reads each side's language as that side's first token."""
    encoder, names = encoders.get("targets"), (hparams.source_language, hparams.target_language)
    if not (isinstance(encoder, PretrainedEncoder) and any(map(encoder.find, _ENGLISH))):
        if any(names):
            raise UserError("Only M2M-100 and NLLB take source_language and target_language.")
        return
    if not all(names):
        example = ("eng_Latn", "deu_Latn") if encoder.find(_ENGLISH[0]) else ("en", "de")
        raise UserError(
            "This model translates between many languages. Name two, as in "
            "--hparams=source_language={},target_language={}".format(*example)
        )
    source, target = (_language_id(encoder, name) for name in names)
    hparams.source_start_ids, hparams.target_start_ids = [source], [EOS_ID, target]


def _language_id(encoder: PretrainedEncoder, name: str) -> int:
    # Only special tokens decode to nothing.
    for id_ in filter(None, map(encoder.find, (f"__{name}__", name))):
        if id_ > EOS_ID and not encoder.decode([id_]):
            return id_
    tokens = encoder.decode_list(range(encoder.vocab_size))
    known = [token.strip("_") for token in tokens if "_" in token[:-1] and len(token) < 9]
    raise UserError(f"The model does not know the language {name}.{did_you_mean(name, known)}")
