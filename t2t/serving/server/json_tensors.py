"""The JSON of TF Serving's predict API: rows or columns of nested lists, bytes as {"b64": ...}."""

import base64
import collections
import dataclasses
import json
import reprlib
from typing import Any

import numpy as np

from t2t.errors import did_you_mean
from t2t.serving.protocol import RequestError
from t2t.serving.server.backend import Signature, Tensors, TensorSpec
from t2t.serving.server.parse_limits import ParseLimits, check_json
from t2t.serving.server.text_decoder import PARAMETERS

_JSON_TYPES = {"b": (bool,), "i": (int, float), "u": (int, float), "f": (int, float)}


@dataclasses.dataclass(frozen=True)
class Body:
    signature_name: str
    in_rows: bool
    values: Any
    parameters: dict[str, Any]

    def tensors(self, signature: Signature) -> Tensors:
        specs = signature.inputs
        if not self.in_rows:
            columns = _named(self.values, specs)
        else:
            rows = [_named(instance, specs) for instance in self.values]
            columns = {key: [row[key] for row in rows] for key in specs}
        return {key: _tensor(columns[key], spec, key) for key, spec in specs.items()}

    def response(self, outputs: Tensors) -> dict[str, Any]:
        columns = {key: _to_json(values, key.endswith("_bytes")) for key, values in outputs.items()}
        if len(columns) == 1:
            [result] = columns.values()
        elif self.in_rows:
            rows = zip(*columns.values(), strict=True)
            result = [dict(zip(columns, row, strict=True)) for row in rows]
        else:
            result = columns
        return {"predictions" if self.in_rows else "outputs": result}


def parse(content: bytes, limits: ParseLimits) -> Body:
    document = _document(content, limits)
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise RequestError('The body must be a JSON object with either "instances" or "inputs".')
    _check_keys(document, ["instances", "inputs", "signature_name", "parameters"], "The body")
    if not isinstance(document.get("instances", []), list):
        raise RequestError('"instances" must be a list.')
    # Vertex AI's predict call passes on only "instances" and "parameters".
    parameters = {} if document.get("parameters") is None else document["parameters"]
    _check_parameters(parameters, "signature_name")
    name = document.get("signature_name", parameters.get("signature_name", ""))
    if not isinstance(name, str):
        raise RequestError('"signature_name" must be a string.')
    if name != parameters.pop("signature_name", name):
        raise RequestError('The body and its "parameters" name two different signatures.')
    in_rows = "instances" in document
    return Body(name, in_rows, document["instances" if in_rows else "inputs"], parameters)


def parse_parameters(content: bytes, limits: ParseLimits) -> dict[str, Any]:
    _check_parameters(parameters := _document(content, limits))
    return parameters


def _check_parameters(parameters: Any, *further_keys: str) -> None:
    if not isinstance(parameters, dict):
        raise RequestError('"parameters" must be an object.')
    _check_keys(parameters, [*further_keys, *PARAMETERS], '"parameters"')


def _document(content: bytes, limits: ParseLimits) -> Any:
    try:
        if not (encoding := json.detect_encoding(content)).startswith("utf-8"):
            content = content.decode(encoding).encode()
        check_json(content, limits)
        return json.loads(content.decode("utf-8-sig"), object_pairs_hook=_unique_keys)
    except ValueError as error:
        raise RequestError(f"JSON Parse error: {error}") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise RequestError(f"The key {reprlib.repr(key)} appears twice in one object.")
    return found


def _check_keys(given: dict[str, Any], known: list[str], where: str) -> None:
    for key in given:
        if key not in known:
            hint = did_you_mean(key[:99], known) or (
                ' It goes into "parameters".'
                if key in PARAMETERS
                else " Other settings are fixed: give --decode_hparams to t2t-exporter."
            )
            raise RequestError(f"{where} may have the keys {known}, not {reprlib.repr(key)}.{hint}")


def _named(value: Any, specs: dict[str, TensorSpec]) -> dict[str, Any]:
    """The name of a signature's only input may be left out."""
    if isinstance(value, dict) and value.keys() != {"b64"}:
        if value.keys() == specs.keys():
            return value
    elif len(specs) == 1:
        return dict.fromkeys(specs, value)
    raise RequestError(
        f"Expected an object with the keys {list(specs)}, not {reprlib.repr(value)}."
    )


def _tensor(value: Any, spec: TensorSpec, key: str) -> np.ndarray:
    shape, items = [], [value]
    while items and isinstance(items[0], list):
        size = len(items[0])
        if not all(isinstance(item, list) and len(item) == size for item in items):
            raise RequestError(
                f"The lists of the input {key!r} are not all of one length and depth."
            )
        shape.append(size)
        items = [child for item in items for child in item]
    dtype = spec.numpy_dtype
    try:
        if dtype.hasobject:
            return np.array(list(map(_string, items)), dtype).reshape(shape)
        for item in items:
            # Google's clients send each number as a double.
            is_fraction = dtype.kind in "iu" and type(item) is float and not item.is_integer()
            if type(item) not in _JSON_TYPES[dtype.kind] or is_fraction:
                raise ValueError(f"{reprlib.repr(item)} is not one")
        numbers = list(map(int, items)) if dtype.kind in "iu" else items
        with np.errstate(over="raise"):
            return np.array(numbers, dtype).reshape(shape)
    except (ValueError, ArithmeticError) as error:
        raise RequestError(
            f"The input {key!r} takes values of type {spec.dtype}: {error}."
        ) from None


def _string(item: Any) -> bytes:
    match item:
        case str():
            return item.encode()
        case {"b64": str(encoded)} if len(item) == 1:
            return base64.b64decode("".join(encoded.split()), validate=True)
    raise ValueError(f'{reprlib.repr(item)} is neither a string nor {{"b64": "..."}}')


def _to_json(values: np.ndarray, is_binary: bool) -> Any:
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
