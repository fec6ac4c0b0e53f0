"""The JSON of TF Serving's predict API: rows or columns of nested lists, bytes as {"b64": ...}."""

import base64
import dataclasses
import json
import reprlib
from typing import Any

import numpy as np

from t2t.serving.server.backend import Signature, Spec, Tensors
from t2t.serving.server.refusal import Refusal

MAX_NESTING = 32

_KINDS = {"b": (bool,), "i": (int, float), "u": (int, float), "f": (int, float)}


@dataclasses.dataclass(frozen=True)
class Body:
    signature_name: str
    in_rows: bool
    values: Any

    def tensors(self, signature: Signature) -> Tensors:
        specs = signature.inputs
        if not self.in_rows:
            columns = _named(self.values, specs)
        else:
            rows = [_named(instance, specs) for instance in self.values]
            columns = {key: [row[key] for row in rows] for key in specs}
        return {key: _tensor(columns[key], spec, key) for key, spec in specs.items()}

    def answer(self, outputs: Tensors) -> dict[str, Any]:
        columns = {key: _plain(values, key.endswith("_bytes")) for key, values in outputs.items()}
        if len(columns) == 1:
            [result] = columns.values()
        elif self.in_rows:
            rows = zip(*columns.values(), strict=True)
            result = [dict(zip(columns, row, strict=True)) for row in rows]
        else:
            result = columns
        return {"predictions" if self.in_rows else "outputs": result}


def parse(content: bytes) -> Body:
    too_deep = Refusal(f"The JSON is nested more than {MAX_NESTING} levels deep.")
    try:
        document = json.loads(content)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Refusal(f"JSON Parse error: {error}") from None
    if content.count(b"[") + content.count(b"{") > MAX_NESTING and _is_too_deep(document):
        raise too_deep
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise Refusal('The body must be a JSON object with either "instances" or "inputs".')
    if not isinstance(document.get("instances", []), list):
        raise Refusal('"instances" must be a list.')
    # Vertex AI's predict call passes on only "instances" and "parameters".
    parameters = document.get("parameters")
    name = parameters.get("signature_name", "") if isinstance(parameters, dict) else ""
    name = document.get("signature_name", name)
    if not isinstance(name, str):
        raise Refusal('"signature_name" must be a string.')
    in_rows = "instances" in document
    return Body(name, in_rows, document["instances" if in_rows else "inputs"])


def _is_too_deep(document: Any) -> bool:
    level = [document] if isinstance(document, list | dict) else []
    for _ in range(MAX_NESTING):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) in (list, dict)
        ]
    return bool(level)


def _named(value: Any, specs: dict[str, Spec]) -> dict[str, Any]:
    """The name of a signature's only input may be left out."""
    if isinstance(value, dict) and value.keys() != {"b64"}:
        if value.keys() == specs.keys():
            return value
    elif len(specs) == 1:
        return dict.fromkeys(specs, value)
    raise Refusal(f"Expected an object with the keys {list(specs)}, not {reprlib.repr(value)}.")


def _tensor(value: Any, spec: Spec, key: str) -> np.ndarray:
    shape, items = [], [value]
    while items and isinstance(items[0], list):
        size = len(items[0])
        if not all(isinstance(item, list) and len(item) == size for item in items):
            raise Refusal(f"The lists of the input {key!r} are not all of one length and depth.")
        shape.append(size)
        items = [child for item in items for child in item]
    dtype = spec.numpy_dtype
    try:
        if dtype.hasobject:
            return np.array(list(map(_string, items)), dtype).reshape(shape)
        for item in items:
            # Google's clients send each number as a double.
            is_fraction = dtype.kind in "iu" and type(item) is float and not item.is_integer()
            if type(item) not in _KINDS[dtype.kind] or is_fraction:
                raise ValueError(f"{reprlib.repr(item)} is not one")
        with np.errstate(over="raise"):
            return np.array(list(map(int, items)) if dtype.kind in "iu" else items, dtype).reshape(
                shape
            )
    except (ValueError, ArithmeticError) as error:
        raise Refusal(f"The input {key!r} takes values of type {spec.dtype}: {error}.") from None


def _string(item: Any) -> bytes:
    match item:
        case str():
            return item.encode()
        case {"b64": str(encoded)} if len(item) == 1:
            return base64.b64decode("".join(encoded.split()), validate=True)
    raise ValueError(f'{reprlib.repr(item)} is neither a string nor {{"b64": "..."}}')


def _plain(values: np.ndarray, is_binary: bool) -> Any:
    if values.dtype.hasobject:
        return np.frompyfunc(lambda one: _json_string(one, is_binary), 1, 1)(values).tolist()
    if values.dtype == np.float32:  # The fewest digits that give the same float32 again.
        return values.astype(str).astype(float).tolist()
    return values.tolist()


def _json_string(value: bytes, is_binary: bool) -> Any:
    if not is_binary:
        try:
            return value.decode()
        except UnicodeDecodeError:
            pass
    return {"b64": base64.b64encode(value).decode()}
