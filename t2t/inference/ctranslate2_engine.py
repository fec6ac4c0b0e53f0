"""Runs a converted model in CTranslate2, without TensorFlow."""

import collections
import contextlib
import ctypes
import dataclasses
import functools
import importlib.metadata
import logging
import math
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from t2t import runtime
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.ctranslate2_convert import MAX_POSITIONS, check_options
from t2t.inference.encoding import Encoding
from t2t.inference.engine import Request, ScoredIds, Search, best_first, length_penalty
from t2t.inference.loaded_model import LoadedModel
from t2t.io import files
from t2t.text.text_encoder import EOS_ID, PAD_ID

logger = logging.getLogger(__name__)

_LOAD_ERRORS = (RuntimeError, ValueError, IndexError, MemoryError)
_CPU_ROWS, _GPU_ROWS = 128, 1024
_GPU_WORKERS = 2  # One keeps the GPU busy while the other's search waits for the host.


class Starts(NamedTuple):
    """The ids that the model reads before each input, and before each output."""

    source: Sequence[int] = ()
    target: Sequence[int] = (PAD_ID,)
    is_for_first_token: bool = False  # As in GPT-2, where a text does not see what it started from.

    def prompt(self, ids: Sequence[int]) -> list[int]:
        return [*ids] if ids and self.is_for_first_token else [*self.target, *ids]


class CTranslate2Engine:
    """Runs on a GPU if it can use one, and else on the CPU."""

    def __init__(
        self,
        folder: str,
        has_inputs: bool,
        vocabulary_size: int,
        spare_workers: int = 0,
        starts: Starts = Starts(),  # noqa: B008
    ) -> None:
        import ctranslate2

        self._starts = starts
        self._has_inputs = has_inputs
        self._vocabulary_size = vocabulary_size
        runner = ctranslate2.Translator if has_inputs else ctranslate2.Generator
        load = functools.partial(runner, files.local_copy(folder))
        self.is_accelerated = ctranslate2.get_cuda_device_count() > 0 and self._load_on_gpu(
            functools.partial(load, device="cuda", inter_threads=_GPU_WORKERS + spare_workers)
        )
        if self.is_accelerated:
            self.workers, self.rows_per_batch = _GPU_WORKERS, _GPU_ROWS
            return
        self.workers = _threads("TF_NUM_INTEROP_THREADS") or runtime.decoding_workers()
        self.rows_per_batch = _CPU_ROWS
        within = _threads("TF_NUM_INTRAOP_THREADS") or max(runtime.cores() // self.workers, 1)
        try:
            self._model = load(inter_threads=self.workers + spare_workers, intra_threads=within)
        except _LOAD_ERRORS as error:
            raise UserError(
                f"CTranslate2 cannot load {folder} ({error}). Remove it, and convert again."
            ) from error

    def search(self, requests: Sequence[Request], search: Search) -> list[list[ScoredIds]]:
        for request in requests:
            _check_length(max(len(request.inputs), len(request.prefix) + 1))
        found: dict[int, list[ScoredIds]] = {}
        # One call has one limit, which counts the prefix. The rare answer that reaches its own
        # limit is searched for again.
        too_long = []
        for group in _grouped(range(len(requests)), lambda n: len(requests[n].prefix)):
            batch = [requests[n] for n in group]
            found.update(zip(group, self._search(batch, search), strict=True))
            highest = max(request.limit for request in batch)
            for n, request in zip(group, batch, strict=True):
                if request.limit < highest and max(len(f.ids) for f in found[n]) >= request.limit:
                    too_long.append(n)
        for group in _grouped(too_long, lambda n: (len(requests[n].prefix), requests[n].limit)):
            if search.temperature:  # Drawing again would favour short samples.
                cuts = [found[n][0].ids[: requests[n].limit] for n in group]
                scores = self.score([requests[n] for n in group], cuts)
                again = [[ScoredIds(*pair)] for pair in zip(cuts, scores, strict=True)]
            else:
                again = self._search([requests[n] for n in group], search)
            found.update(zip(group, again, strict=True))
        return [found[n][: None if search.return_beams else 1] for n in range(len(requests))]

    def score(self, requests: Sequence[Request], targets: Sequence[list[int]]) -> list[float]:
        return list(map(math.fsum, self.token_log_probs(requests, targets)))

    def token_log_probs(
        self, requests: Sequence[Request], targets: Sequence[list[int]]
    ) -> list[list[float]]:
        pairs = list(zip(requests, targets, strict=True))
        for request, ids in pairs:
            _check_length(max(len(request.inputs), len(request.prefix) + len(ids) + 1))
        wholes = [request.prefix + ids for request, ids in pairs]
        if self._has_inputs:  # It appends an EOS of its own, whose score is left out below.
            forced = self._starts.target[1:]
            rows = self._log_probs(
                self._sources(requests), [_tokens([*forced, *ids]) for ids in wholes]
            )
            rows = [row[len(forced) :] for row in rows]
        else:
            rows = self._log_probs([_tokens(self._starts.prompt(ids)) for ids in wholes])
            if self._starts.is_for_first_token:
                firsts = self._log_probs(
                    [_tokens([*self._starts.target, ids[0]]) for ids in wholes]
                )
                rows = [first + row for first, row in zip(firsts, rows, strict=True)]
        return [
            row[len(request.prefix) :][: len(ids)]
            for row, (request, ids) in zip(rows, pairs, strict=True)
        ]

    def next_log_probs(self, requests: Sequence[Request]) -> np.ndarray:
        logits = np.zeros((len(requests), self._vocabulary_size), "float32")
        options = {"beam_size": 1, "return_logits_vocab": True, "return_end_token": True}
        for group in _grouped(range(len(requests)), lambda n: len(requests[n].prefix)):
            results = self._call([requests[n] for n in group], 1, options)
            logits[group] = [np.array(result.logits[0][-1]) for result in results]
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def classify(self, requests: Sequence[Request]) -> np.ndarray:
        raise UserError("CTranslate2 does not run classifiers. Use the engine keras.")

    def attention(
        self, requests: Sequence[Request], targets: Sequence[list[int]]
    ) -> dict[str, list[np.ndarray]]:
        """It gives only the cross-attention that the conversion chose, as one layer of one head."""
        read, written = len(self._starts.source), len(self._starts.target) - 1
        wholes = [
            _tokens([*self._starts.target[1:], *request.prefix, *ids])
            for request, ids in zip(requests, targets, strict=True)
        ]
        sources = self._sources(requests)
        length, width = (max(map(len, side)) for side in (wholes, sources))
        _check_length(max(length, width))
        results = self._model.translate_batch(
            sources,
            wholes,
            beam_size=1,
            max_input_length=0,
            max_decoding_length=length,
            return_attention=True,
        )
        weights = np.zeros((len(requests), 1, length, width), "float32")
        for matrix, result in zip(weights[:, 0], results, strict=True):
            for row, values in zip(matrix, result.attention[0], strict=False):
                row[: len(values)] = values
        return {"cross": [weights[:, :, written:, read:]]}

    def _log_probs(self, *columns: list[list[str]]) -> list[list[float]]:
        return [one.log_probs for one in self._model.score_batch(*columns, max_input_length=0)]

    def _sources(self, requests: Sequence[Request]) -> list[list[str]]:
        return [_tokens([*self._starts.source, *one.inputs]) for one in requests]

    def _load_on_gpu(self, load: Callable[[], Any]) -> bool:
        """CTranslate2 looks for cuBLAS only at its first product, so this tries one."""
        _load_cublas()
        try:
            self._model = load()
            self._call([Request([EOS_ID + 1, EOS_ID], [], 1)], 1, {"beam_size": 1})
        except _LOAD_ERRORS as error:
            logger.warning(
                "CTranslate2 runs on the CPU, since it cannot use the GPU (%s). It needs CUDA 12's "
                "cuBLAS, which the package nvidia-cublas-cu12 has.",
                error,
            )
            return False
        logger.info("CTranslate2 runs on the GPU.")
        return True

    def _search(self, requests: Sequence[Request], search: Search) -> list[list[ScoredIds]]:
        """Takes prefixes of one length, and searches all up to the highest limit."""
        given = len(requests[0].prefix)
        limit = min(max(request.limit for request in requests), MAX_POSITIONS - given)
        if self._starts.is_for_first_token and not given and limit > 1:
            return self._search_from_first_token(requests, search)
        options = _options(search, self._vocabulary_size)
        results = self._call(requests, limit, options, search.min_length)
        if self._has_inputs:
            # It does not search for an input that is an EOS alone. Empty stays empty.
            answers = [
                [
                    list(map(int, one[given + len(self._starts.target) - 1 :])) or [EOS_ID]
                    for one in result.hypotheses
                ]
                for result in results
            ]
        else:
            answers = [result.sequences_ids for result in results]
        alpha = search.alpha if search.beam_size > 1 else 0.0
        return [
            _ranked(sequences, result.scores, given, alpha)
            for sequences, result in zip(answers, results, strict=True)
        ]

    def _search_from_first_token(
        self, requests: Sequence[Request], search: Search
    ) -> list[list[ScoredIds]]:
        """Only sampling starts without a prompt, so each request has one hypothesis."""
        found = self._search([dataclasses.replace(one, limit=1) for one in requests], search)
        going = [
            n for n, [first] in enumerate(found) if first.ids != [EOS_ID] or not search.stop_at_eos
        ]
        later = [Request([], found[n][0].ids, requests[n].limit - 1) for n in going]
        for n, [rest] in zip(going, self._search(later, search) if later else [], strict=True):
            found[n] = [ScoredIds(found[n][0].ids + rest.ids, found[n][0].score + rest.score)]
        return found

    def _call(
        self, requests: Sequence[Request], limit: int, options: dict[str, Any], least: int = 0
    ) -> list[Any]:
        """Adds from `least` to `limit` tokens to prefixes of one length."""
        if not self._has_inputs:
            return self._model.generate_batch(
                [_tokens(self._starts.prompt(request.prefix)) for request in requests],
                include_prompt_in_result=False,
                min_length=min(least, limit),
                max_length=limit,
                **options,
            )
        prefixes = [_tokens([*self._starts.target[1:], *one.prefix]) for one in requests]
        given = len(prefixes[0])
        return self._model.translate_batch(
            self._sources(requests),
            prefixes if given else None,
            max_input_length=0,
            min_decoding_length=given + min(least, limit) if least else 0,
            max_decoding_length=given + limit,
            **options,
        )


class CTranslate2Model(LoadedModel):
    def __init__(
        self, experiment: Experiment, folder: str, step: int, spare_workers: int = 0
    ) -> None:
        task = experiment.task
        size = task.table_size("targets", experiment.hparams.vocab_divisor)
        starts = Starts()
        if target := experiment.hparams.get("target_start_ids"):
            starts = Starts(experiment.hparams.source_start_ids, target, not task.has_inputs)
        engine = CTranslate2Engine(folder, task.has_inputs, size, spare_workers, starts)
        super().__init__(experiment, engine, step)
        self.encoding = Encoding(experiment, MAX_POSITIONS - len(starts.target))

    def check(self, options: HParams) -> None:
        super().check(options)
        check_options(options, self.experiment)

    def attend(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError(
            "CTranslate2 does not give its attention. For the attention view, use a run folder "
            "or a SavedModel export, with the engine keras."
        )


def _options(search: Search, vocabulary_size: int) -> dict[str, Any]:
    # CTranslate2's length penalty is another formula, so `_ranked` orders the whole beam.
    options: dict[str, Any] = {
        "beam_size": search.beam_size,
        "num_hypotheses": search.beam_size,
        "length_penalty": 0,
        "return_scores": True,
        "return_end_token": True,
        "end_token": [EOS_ID] if search.stop_at_eos else [],
        "no_repeat_ngram_size": search.no_repeat_ngram_size,
        "repetition_penalty": search.repetition_penalty,
    }
    if search.temperature:
        options["sampling_temperature"] = search.temperature
        options["sampling_topk"] = min(search.top_k, vocabulary_size)
        options["sampling_topp"] = search.top_p
    return options


def _ranked(
    sequences: Sequence[list[int]], log_probs: Sequence[float], given: int, alpha: float
) -> list[ScoredIds]:
    return best_first(
        ScoredIds(ids, log_prob / length_penalty(given + len(ids), alpha))
        for ids, log_prob in zip(sequences, log_probs, strict=True)
    )


def _grouped(indices: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = collections.defaultdict(list)
    for index in indices:
        groups[key(index)].append(index)
    return list(groups.values())


def _check_length(tokens: int) -> None:
    if tokens > MAX_POSITIONS:
        raise UserError(
            f"A line has {tokens} tokens, and CTranslate2's tables hold {MAX_POSITIONS}. Use "
            "the engine keras."
        )


def _tokens(ids: Iterable[int]) -> list[str]:
    return list(map(str, ids))


def _load_cublas() -> None:
    """Loads the copy that pip installed, if any, which lies outside the linker's search path."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, OSError):
        package = importlib.metadata.distribution("nvidia-cublas-cu12")
        ctypes.CDLL(str(package.locate_file("nvidia/cublas/lib/libcublas.so.12")))


def _threads(variable: str) -> int:
    """What --inter_op_parallelism_threads or --intra_op_parallelism_threads set, or 0."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0
