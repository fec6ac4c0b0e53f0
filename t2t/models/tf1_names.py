"""Translates Tensor2Tensor's weight names into t2t's.

A family translates the names of its own layers first. The table here has those of the layers that
all models may use: the modalities and `transformer_parts`.
"""

import collections
import importlib
import re
from collections.abc import Iterable, Mapping

import numpy as np

from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.models.family import Family

Tensors = dict[str, np.ndarray]

_STACK = r"body/(?P<side>encoder|decoder)/"
_PART = _STACK + r"(?P<layer>\w*layer_\d+)/(?P<part>\w+)/"
_ATTENTION = _PART + "multihead_attention/"
_NORM = r"layer_norm/layer_norm_(?P<kind>scale|bias)"
_KIND = "/(?P<kind>kernel|bias)"
_SPEECH = ".*speech_recognition_modality/"

_TABLE = {
    r"body/target_space_embedding/kernel": "encoder/target_spaces",
    r"body/(?P<side>inputs|targets)_positional_embedding": "{side}/positions/table",
    # The processing before a part had the default scope of both, "layer_prepostprocess".
    _STACK + "layer_prepostprocess/" + _NORM: "{side}/final/norm/{kind}",
    _PART + "layer_prepostprocess/" + _NORM: "{side}/{layer}/{part}/pre/norm/{kind}",
    _PART + "layer_postprocess/" + _NORM: "{side}/{layer}/{part}/post/norm/{kind}",
    _ATTENTION + "(?P<role>q|k|v|output_transform)/kernel": (
        "{side}/{layer}/{part}/attention/{role}/kernel"
    ),
    _ATTENTION + r"\w+/relative_positions_(?P<kind>keys|values)/embeddings": (
        "{side}/{layer}/{part}/attention/relative/{kind}"
    ),
    _ATTENTION + r"\w+/(?P<kind>key|value)_relative_embeddings": (
        "{side}/{layer}/{part}/attention/relative/{kind}s"
    ),
    # The dense layers kept their names from the time when they were convolutions.
    _PART + "(?:conv_relu_conv/)?conv1" + _KIND: "{side}/{layer}/{part}/network/hidden_0/{kind}",
    _PART + r"conv_relu_conv/conv1_(?P<tap>\d+)" + _KIND: (
        "{side}/{layer}/{part}/network/hidden_{tap}/{kind}"
    ),
    _PART + "(?:conv_relu_conv/)?conv2" + _KIND: "{side}/{layer}/{part}/network/output/{kind}",
    r"(?:class_label_modality_\d+_\d+/)+dense" + _KIND: "targets/classifier/{kind}",
    _SPEECH + "conv2d/kernel": "inputs/conv_0/kernel",
    _SPEECH + r"conv2d_(?P<n>\d)/kernel": "inputs/conv_{n}/kernel",
    _SPEECH + _NORM: "inputs/conv_0/norm/{kind}",
    _SPEECH + r"layer_norm_(?P<n>\d)/layer_norm_(?P<kind>\w+)": "inputs/conv_{n}/norm/{kind}",
}
_WORDS = {
    "encoder": "encoder/stack",
    "inputs": "encoder/stack",
    "targets": "decoder",
    "encdec_attention": "cross_attention",
    "ffn": "feed_forward",
    "q": "query",
    "k": "key",
    "v": "value",
    "output_transform": "output",
}
_EMBEDDING = re.compile(r"symbol_modality_(\d+)_\d+/(shared|input_emb|target_emb|softmax)")
_SHARD = re.compile(r"(?P<table>.+)/weights_(?P<number>\d+)")


def translate(tensors: Tensors, task: Task, family: Family) -> dict[str, list[np.ndarray]]:
    """Returns each of t2t's weights as a list of shards. Only an embedding has more than one.

    The tensors are the weights or, under the same names, one optimizer slot of each weight.
    """
    tensors = {_without_model_scope(name): value for name, value in tensors.items()}
    tensors = _translate_family_names(tensors, task, family)
    input_size = _input_table_size(tensors, task)
    parts: dict[str, dict[int, np.ndarray]] = collections.defaultdict(dict)
    for name, value in tensors.items():
        shard = _SHARD.fullmatch(name)
        renamed = _shared_layer_name(shard["table"] if shard else name, input_size)
        number = int(shard["number"]) if shard else 0
        # If two tensors get one name, the second keeps its old one, so that loading reports it.
        parts[name if number in parts.get(renamed, {}) else renamed][number] = value
    return {name: [shards[key] for key in sorted(shards)] for name, shards in parts.items()}


def look_up(table: Mapping[str, str], name: str) -> str | None:
    """Fills in the template of the first pattern that matches the whole name."""
    for pattern, template in table.items():
        if found := re.fullmatch(pattern, name):
            return found.expand(template)
    return None


def fill_in(table: Mapping[str, str], words: Mapping[str, str], name: str) -> str:
    """Like `look_up`, for templates with `{group}` fields. `words` translates what they match.

    A name that matches no pattern stays as it is.
    """
    for pattern, template in table.items():
        if found := re.fullmatch(pattern, name):
            groups = found.groupdict().items()
            return template.format_map({key: words.get(word, word) for key, word in groups})
    return name


def _translate_family_names(tensors: Tensors, task: Task, family: Family) -> Tensors:
    def has_name(pattern: str) -> bool:
        return any(re.match(pattern, name) for name in tensors)

    for pattern, message in family.tf1_refused.items():
        if has_name(pattern):
            raise UserError(message)
    if family.tf1_converter:
        converter = importlib.import_module(family.tf1_converter)
        if has_name(converter.MARK):
            tensors = converter.convert(tensors, task)
    renamed: Tensors = {}
    for name, value in tensors.items():
        new = look_up(family.tf1_names, name) or name
        renamed[name if new in renamed else new] = value
    return renamed


def _without_model_scope(name: str) -> str:
    """Drops all before the body or a modality: the model's name, or `body/model/parallel_0/`."""
    found = re.search(r"(?:.*/|^)(body/.*)", name) or re.search(r"(\w+_modality_\d.*)", name)
    return re.sub(r"parallel_\d+(_\d+)?/", "", found[1]) if found else name


def _shared_layer_name(name: str, input_table_size: int | None) -> str:
    """Translates a name without the model's scope. One that is not known stays as it is."""
    if embedding := _EMBEDDING.fullmatch(name):
        size, scope = int(embedding[1]), embedding[2]
        # t2t names a shared table after its first user.
        is_input = scope == "input_emb" or (scope == "shared" and size == input_table_size)
        role = "softmax" if scope == "softmax" else "embedding"
        return f"{'inputs' if is_input else 'targets'}/{role}/table"
    return fill_in(_TABLE, _WORDS, name)


def _input_table_size(names: Iterable[str], task: Task) -> int | None:
    """Of the table sizes in these names, returns the one nearest to the inputs' vocabulary."""
    if "inputs" not in task.vocab_sizes:
        return None
    sizes = {int(size) for name in names for size in re.findall(r"symbol_modality_(\d+)", name)}
    return min(sizes, key=lambda size: abs(size - task.vocab_sizes["inputs"]), default=None)
