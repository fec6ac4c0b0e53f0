"""Turns a model that `transformers` stored into a run folder in the cache, once.

Every command then reads it as it reads any run. The module that `Family.hub_names` names knows the
model. It has `MODEL_TYPES`, and `convert(config, weights)`, which returns a `Converted`.
"""

import hashlib
import importlib
import json
import logging
import os
from typing import Any

import numpy as np

from t2t import registry, registry_index
from t2t.checkpoints import checkpoint, run_folder, store, vocabularies
from t2t.data_generators.lengths import Lengths
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import keys
from t2t.io import files, hub
from t2t.models import family
from t2t.models.family import Converted
from t2t.text import hub_tokenizers
from t2t.text.pretrained_encoder import PretrainedEncoder, for_side
from t2t.text.text_encoder import PAD_ID

logger = logging.getLogger(__name__)

_REVISION = 1  # Raise it when the conversion changes, so that caches are made anew.
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_ANY_WEIGHTS = (_WEIGHTS, f"{_WEIGHTS}.index.json", "pytorch_model.bin")
_INHERITED = ("source_language", "source_start_ids", "target_language", "target_start_ids")
_SOFTMAX, _BIAS = "targets/softmax/table", "targets/bias"
_BY_TOKEN = ("inputs/embedding/table", "targets/embedding/table", _SOFTMAX, _BIAS)
# Padding that t2t adds is a copy of the EOS, whose logit lies this far below that of the EOS.
_PADDING_BIAS = -100.0
_EXTRA_BYTES = 400  # By how much an output may exceed its input, where each byte is a token.


def find(path: str) -> str | None:
    """Returns the address or the folder, if `path` names a model in Hugging Face's format."""
    if hub.is_address(path):
        return path
    folder = (os.path.dirname(path) or ".") if os.path.basename(path) == _WEIGHTS else path
    has_files = path and any(hub.find(folder, name) for name in _ANY_WEIGHTS)
    is_ours = has_files and (checkpoint.newest(folder) or run_folder.is_native(folder))
    return folder if has_files and not is_ours else None


def as_run_folder(path: str) -> str:
    """Returns the converted folder of a pretrained model, and any other path as it is."""
    if not (source := find(path)):
        return path
    config = hub.read_object(source, _CONFIG)
    model = _model_for(source, config)
    encoder = hub_tokenizers.read(source)
    generation = hub.read_object(source, "generation_config.json", is_rare=True)
    config |= {
        key: value for key, value in generation.items() if key.startswith(("forced_", "decoder_"))
    }
    stamps = [
        (files.canonical(one), files.size(one), files.modified_time(one))
        for one in hub.weight_files(source)
    ]
    identity = json.dumps([_REVISION, stamps, config, vars(encoder.tokenizer)], sort_keys=True)
    folder = files.cache_dir("pretrained", hashlib.sha256(identity.encode()).hexdigest()[:32])
    if not files.is_dir(folder):
        logger.info("Converting %s, once, into %s", source, folder)
        converted = _convert(source, model, config)
        try:
            with files.staged(folder) as staging:
                _write(staging, source, model, converted, encoder)
        except OSError:
            if not files.is_dir(folder):  # Else another process was faster.
                raise
    return folder


def is_bert(source: str) -> bool:
    """BERT loads its own checkpoints, since its hparams set depends on the task too."""
    return hub.read_object(source, _CONFIG).get("model_type", "bert") in ("bert", "electra")


def inherited_settings(source: str, given: run_folder.Names) -> run_folder.Saved | None:
    """Returns the model and the architecture of a warm start's source, if it is one of these."""
    if not (base := _base_run(source)):
        return None
    names, values = base[1].names, base[1].hparams or {}
    if given.model and family.of(given.model).hub_names != family.of(names.model).hub_names:
        raise UserError(f"{source} is a {names.model}, not a {given.model}. Leave --model out.")
    kept = {*family.of(names.model).architecture, *_INHERITED} - {*keys.ADAPTERS}
    if "max_positions" in values:
        kept.add("max_length")
    inherited = {key: value for key, value in values.items() if key in kept}
    return run_folder.Saved(run_folder.Names(None, names.model, names.hparams_set), inherited)


def check_vocabulary(source: str, encoders: vocabularies.Encoders, data_dir: str) -> None:
    """Refuses data that lacks the pretrained vocabulary of `source`, if that has one."""
    if (base := _base_run(source)) and (path := hub_tokenizers.locate(base[0])):
        theirs = PretrainedEncoder.from_file(path)
        if not has_same_ids(dict.fromkeys(encoders, theirs), encoders):
            named = "MODEL" if source.startswith(files.cache_dir()) else source
            raise UserError(
                f"The data in {data_dir} has another vocabulary than the pretrained model, which "
                f"would read it as nonsense. Run t2t-datagen again with --vocab_file={named}"
            )


def has_same_ids(ours: vocabularies.Encoders, others: vocabularies.Encoders) -> bool:
    return bool(ours) and all(
        isinstance(one, PretrainedEncoder) and one.has_ids_of(others.get(side))
        for side, one in ours.items()
    )


def _base_run(source: str) -> tuple[str, run_folder.Saved] | None:
    """Returns the run folder of `source` and its settings, if its model is one of these."""
    if (found := find(source)) and is_bert(found):
        return None
    path = as_run_folder(source)
    folder = path if files.is_dir(path) else os.path.dirname(path) or "."
    saved = run_folder.read(folder) if run_folder.is_native(folder) else None
    return (folder, saved) if saved and family.of(saved.names.model).hub_names else None


def _readers() -> dict[str, Any]:
    modules = {name: family.of(name).hub_names for name in registry_index.MODELS}
    return {name: importlib.import_module(module) for name, module in modules.items() if module}


def _model_for(source: str, config: dict[str, Any]) -> str:
    if not (kind := config.get("model_type")):
        raise UserError(f"{source} has no {_CONFIG} that names a model_type.")
    models = {one: name for name, reader in _readers().items() for one in reader.MODEL_TYPES}
    if str(kind) not in models:
        raise UserError(
            f"{source} is a model of the type {kind}. t2t runs {', '.join(sorted(models))}, and "
            "with --model=bert it fine-tunes bert and electra."
        )
    hub.refuse_own_code(source, config, kind)
    return models[kind]


def _convert(source: str, model: str, config: dict[str, Any]) -> Converted:
    stored = hub.read_weights(source)
    try:
        return _readers()[model].convert(config, stored)
    except KeyError as error:
        raise UserError(f"t2t cannot load {source}: it lacks {error.args[0]}.") from error
    except UserError as error:
        raise UserError(f"t2t cannot load {source}: {error}.") from error


def _write(
    folder: str, source: str, model: str, converted: Converted, encoder: PretrainedEncoder
) -> None:
    weights, size = dict(converted.weights), encoder.tokenizer.size
    for name in weights.keys() & _BY_TOKEN:
        if len(weights[name]) != size:
            raise UserError(f"{source} has vocab_size={size}, but {len(weights[name])} embeddings.")
        weights[name] = weights[name][encoder.rows]
    if encoder.tokenizer.pad_id is None:
        weights.setdefault(_BIAS, np.zeros(encoder.vocab_size))[PAD_ID] += _PADDING_BIAS

    sides = ("inputs", "targets") if _BY_TOKEN[0] in weights else ("targets",)
    has_inputs = len(sides) == 2
    hparams = registry.hparams(converted.hparams_set).replace(
        **converted.hparams,
        logits_bias=_BIAS in weights,
        tie_word_embeddings=_SOFTMAX not in weights,
        source_start_ids=hub_tokenizers.source_start(source, encoder) if has_inputs else [],
        target_start_ids=list(map(encoder.id_of_row, converted.target_start)),
    )
    problem = "parallel_text" if has_inputs else "plain_text"
    task = Task(dict.fromkeys(sides, ModalityType.SYMBOL), dict.fromkeys(sides, encoder.vocab_size))
    files.make_dirs(folder)
    encoders = {side: for_side(encoder, side) for side in sides}
    has_pieces = encoder.tokenizer.tokenizers or encoder.tokenizer.sentencepiece
    saved = run_folder.Saved(
        run_folder.Names(problem, model, converted.hparams_set),
        json.loads(hparams.to_json()),
        task,
        vocabularies.store(encoders, folder, problem, hparams),
        lengths=Lengths(0, 0, 0 if has_pieces else _EXTRA_BYTES, float(not converted.translates)),
    )
    run_folder.write(folder, saved)
    values = {name: value.astype("float32", copy=False) for name, value in weights.items()}
    store.write(folder, checkpoint.Snapshot(0, values))
