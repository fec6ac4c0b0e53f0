"""Makes outputs hold a glossary's terms. Only a sentence that lacks one is searched again."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.inference import limits
from t2t.inference.encoding import Encoding
from t2t.inference.engine import Request, ScoredIds, Search, best_first, length_penalty
from t2t.text import glossary, spelling
from t2t.text.text_encoder import EOS_ID, PAD_ID, strip_ids

MAX_TERMS = 64  # In one sentence.
_BEAM_SIZES = (8, 16, 32)  # Each token of the terms is a bank, and most banks want a beam.

Found = list[list[ScoredIds]]


class TermSearch:
    def __init__(self, run: Experiment, encoding: Encoding) -> None:
        self._run, self._encoding, self._encoder = run, encoding, encoding.encoder("targets")
        size = run.task.table_size("targets", run.hparams.vocab_divisor)
        self._edges = spelling.word_edges(self._encoder, size)

    def enforce(
        self,
        wanted: Sequence[Sequence[str]],
        lines: Sequence[int],
        requests: Sequence[Request],
        found: Found,
        search: Search,
        run_search: Callable[[Sequence[Request], Search], Found],
    ) -> tuple[Found, list[dict[str, str]]]:
        """Returns hypotheses that hold their `wanted` terms, and what `respelled` needs."""
        found, spellings = list(found), []
        by_beam_size: dict[int, dict[int, Request]] = collections.defaultdict(dict)
        for n, (terms, request) in enumerate(zip(wanted, requests, strict=True)):
            patterns = self._patterns(terms, lines[n])
            spellings.append({spelled: term for term, (_, spelled) in patterns.items()})
            kept = [one for one in found[n] if self._holds(request, one, spellings[n])]
            if len(kept) < len(found[n]):
                usual, found[n] = len(found[n][0].ids), kept
                ids = tuple(dict.fromkeys(ids for ids, _ in patterns.values()))
                steps = sum(map(len, ids))
                room = limits.positions(self._run.hparams) - len(request.prefix)
                limit = min(request.limit + steps, room)
                size = next((one for one in _BEAM_SIZES if 3 * one >= 2 * steps), _BEAM_SIZES[-1])
                again = dataclasses.replace(request, terms=ids, limit=limit, deadline=usual + steps)
                by_beam_size[max(size, search.beam_size)][n] = again
        for size, group in by_beam_size.items():
            wide = dataclasses.replace(search, beam_size=size, word_edges=self._edges)
            for n, new in zip(group, run_search(list(group.values()), wide), strict=True):
                if not new[0].ids:
                    raise UserError(f"The terms of line {lines[n] + 1} exceed the model's length.")
                found[n] = _best([*found[n], *new], requests[n], search)
        return found, spellings

    def _patterns(self, terms: Sequence[str], line: int) -> dict[str, tuple[tuple[int, ...], str]]:
        if len(terms) > MAX_TERMS:
            raise UserError(f"A sentence of line {line + 1} has over {MAX_TERMS} glossary terms.")

        def encode(text: str) -> list[int]:
            return self._encoding.ids("targets", text, line)

        patterns = {
            one: spelling.term_pattern(one, encode, self._encoder, self._edges) for one in terms
        }
        for term in (term for term, (ids, _) in patterns.items() if not ids):
            raise UserError(f"Line {line + 1} needs {term!r}, which the vocabulary cannot spell.")
        return patterns

    def _holds(self, request: Request, found: ScoredIds, terms: Mapping[str, str]) -> bool:
        if not terms:
            return True
        ids = request.prefix[len(request.prefix) - request.forced :] + found.ids
        text = self._encoder.decode(strip_ids(ids, [PAD_ID, EOS_ID]))
        return all(glossary.holds(text, spelled) for spelled in terms)


def respelled(output: str, spellings: Mapping[str, str]) -> str:
    """Restores the letters of terms that the vocabulary lacks or changes."""
    for spelled, term in spellings.items():
        if spelled != term and (found := glossary.pattern(spelled).search(output)):
            output = output[: found.end() - len(spelled)] + term + output[found.end() :]
    return output


def _best(found: Sequence[ScoredIds], request: Request, search: Search) -> list[ScoredIds]:
    """Returns as many as `search` does, and scored as it scores them."""
    if search.beam_size == 1:
        [one] = found
        penalty = length_penalty(len(request.prefix) + len(one.ids), search.alpha)
        return [ScoredIds(one.ids, one.score * penalty)]
    ranked = best_first({tuple(one.ids): one for one in found}.values())
    return ranked[: search.beam_size if search.return_beams else 1]
