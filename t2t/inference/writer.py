"""Searches for outputs under their prefixes and constraints, and turns their ids into text."""

import collections
import dataclasses
import functools
import itertools
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence

from t2t.checkpoints.experiment import Experiment
from t2t.hparams import HParams
from t2t.inference import batching, limits, parsing, purpose, required_terms, source_prefix
from t2t.inference.encoding import Encoding
from t2t.inference.engine import Engine, Request, ScoredIds, Search
from t2t.inference.hypotheses import Hypothesis
from t2t.inference.prefixes import Prefix, heal
from t2t.text import trees
from t2t.text.text_encoder import EOS_ID, PAD_ID, as_text, strip_ids

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class Writer:
    run: Experiment
    encoding: Encoding
    engine: Engine
    text: Callable[[list[int], HParams], str]

    def write(
        self,
        requests: Sequence[Request],
        prefixes: Sequence[Prefix],
        lines: Sequence[int],
        typed: Sequence[str] | None,
        options: HParams,
        quiet: bool,
    ) -> list[list[Hypothesis]]:
        """Each argument but the last two has an item per sentence. See `LoadedModel.decode_ids`."""
        search, parses = Search.of(options, self.run.hparams), purpose.parses(self.run)
        sentences = self._sentences(requests, typed, options) if parses or options.glossary else []
        if parses:
            search = dataclasses.replace(search, closers=self._labels.closers)
            requests = list(map(parsing.with_room, requests, sentences))
        draws = options.beam_size if search.temperature and options.return_beams else 1
        seed = options.seed if options.seed >= 0 else secrets.randbits(63)
        requests = [
            dataclasses.replace(request, seed=(seed, line, draw, *sentence))
            for request, (line, *sentence) in zip(requests, _numbered(lines), strict=True)
            for draw in range(draws)
        ]
        prefixes = [prefix for prefix in prefixes for _ in range(draws)]

        def next_log_probs(asked: list[Request]) -> list:
            return batching.run_requests(self.engine, self.engine.next_log_probs, asked, options)

        def run_search(asked: Sequence[Request], search: Search) -> list[list[ScoredIds]]:
            work = functools.partial(self.engine.search, search=search)
            return batching.run_requests(self.engine, work, asked, options, search.beam_size, quiet)

        healed = heal(requests, prefixes, search, next_log_probs)
        found = run_search(healed, search)
        spellings: list[dict[str, str]] = [{} for _ in healed]
        if options.glossary:
            wanted = list(map(options.glossary.translations, sentences, lines))
            found, spellings = self._terms.enforce(wanted, lines, healed, found, search, run_search)
        cut = {lines[n // draws] for n, one in enumerate(found) if one[0].ids[-1:] != [EOS_ID]}
        if cut and search.stop_at_eos and not quiet:
            logger.warning(
                "The output reached the length limit, which extra_length raises, on line %s.",
                limits.listed(sorted(cut)),
            )

        results: list[list[Hypothesis]] = [[] for _ in found]
        prints_words = self.prints_words(options)
        for n, (prefix, asked, request) in enumerate(zip(prefixes, requests, healed, strict=True)):
            given = request.prefix[len(asked.prefix) - len(prefix.ids) :]
            for one in found[n]:
                text = self._output(prefix, given, one.ids, options)
                text = required_terms.respelled(text, spellings[n])
                text = self.with_words(text, sentences[n // draws]) if prints_words else text
                results[n].append(Hypothesis(text, one.score))
        if options.return_token_scores:
            self._add_tokens(results, healed, found, options)
        if draws == 1:
            return results
        return [
            sorted((one for [one] in results[at : at + draws]), key=lambda one: -one.score)
            for at in range(0, len(results), draws)
        ]

    def prints_words(self, options: HParams) -> bool:
        """Whether outputs are trees with their words. Alignments refer to a flat tree's tokens."""
        is_flat = options.flat_trees or options.identity_output or options.return_alignments
        return not is_flat and purpose.parses(self.run)

    def with_words(self, tree: str, sentence: str) -> str:
        return trees.with_words(tree, sentence.split(), self._labels.phrases)

    @functools.cached_property
    def _labels(self) -> parsing.Labels:
        return parsing.Labels.of(self.run)

    @functools.cached_property
    def _terms(self) -> required_terms.TermSearch:
        return required_terms.TermSearch(self.run, self.encoding)

    def _sentences(
        self, requests: Sequence[Request], typed: Sequence[str] | None, options: HParams
    ) -> list[str]:
        """Returns the inputs as text, without their source prefix."""
        decode = self.encoding.encoder("inputs").decode
        typed = typed or [decode(strip_ids(one.inputs, [PAD_ID, EOS_ID])) for one in requests]
        return [source_prefix.separate(one, options, self.run)[1] for one in typed]

    def _output(self, prefix: Prefix, given: list[int], found: list[int], options: HParams) -> str:
        """`given` stands for the prefix, after healing. A prompt is no part of the output."""
        if prefix.is_prompt and given == prefix.ids:
            return self.text(found, options)
        if options.identity_output:
            return self.text(given[-1 if prefix.is_prompt else 0 :] + found, options)
        output = self.text(given + found, options)
        if (rest := prefix.continuation(output)) is None:
            return output
        return rest if prefix.is_prompt else prefix.text + rest

    def _add_tokens(
        self,
        results: Sequence[Sequence[Hypothesis]],
        requests: Sequence[Request],
        found: Sequence[Sequence[ScoredIds]],
        options: HParams,
    ) -> None:
        asked = [request for request, own in zip(requests, found, strict=True) for _ in own]
        targets = [one.ids for own in found for one in own]
        rows = batching.run_with_targets(self.engine.token_log_probs, asked, targets, options)
        spell = self.encoding.encoder("targets").decode_list
        for one, ids, row in zip(itertools.chain(*results), targets, rows, strict=True):
            one.tokens = list(zip(map(as_text, spell(ids)), row, strict=True))


def _numbered(lines: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Yields each line's number and, after its first sentence, the sentence's too."""
    seen: collections.Counter[int] = collections.Counter()
    for line in lines:
        yield (line, seen[line]) if seen[line] else (line,)
        seen[line] += 1
