"""Translates texts with markup: the model gets their bare text, and the markup is put back."""

import re
from collections.abc import Callable, Collection, Sequence

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import purpose, segments, source_prefix
from t2t.inference.alignments import Aligner
from t2t.inference.hypotheses import Hypothesis
from t2t.inference.segments import Segment
from t2t.inference.tag_placement import Placement
from t2t.text import markup

Parts = Sequence[Segment | str]
# (texts, prefixes, the line of each) -> the hypotheses of each.
Decode = Callable[[list[str], list[str], list[int]], list[list[Hypothesis]]]


def split(text: str, options: HParams, run: Experiment) -> Parts:
    """Returns nothing unless the text holds markup that the model cannot be left to copy."""
    if options.keep_markup is False or options.identity_output or not any(markup.find(text)):
        return []
    tag, rest = source_prefix.separate(text, options, run)
    if not (options.keep_markup or purpose.translates(run, tag)):
        return []
    known: Collection[str] = run.lengths.markup if run.lengths and not options.keep_markup else ()
    return segments.split(rest.strip(), known, _spells_stand_ins(run))


def decode(
    texts: Sequence[str],
    prefixes: Sequence[str],
    options: HParams,
    run: Experiment,
    decode_bare: Decode,
    aligner: Callable[[], Aligner],
    parsed: Sequence[Parts] | None = None,
) -> list[list[Hypothesis]]:
    """Texts without markup go to `decode_bare` as they are. `parsed` is what `split` gave."""
    marked = {}
    for line, text in enumerate(texts):
        try:
            marked[line] = parsed[line] if parsed else split(text, options, run)
        except segments.MarkupError as error:
            raise UserError(f"Line {line + 1} cannot be translated: {error}.") from None
    if not any(marked.values()):
        return decode_bare(list(texts), list(prefixes), list(range(len(texts))))

    def source(line: int, segment: Segment) -> str:
        return source_prefix.separate(texts[line], options, run)[0] + segment.bare

    def translate(units: list[tuple[int, Segment | None]]) -> list[list[Hypothesis]]:
        sources, starts = [], []
        for line, segment in units:
            sources.append(source(line, segment) if segment else texts[line])
            start = prefixes[line] * (segment is by_line[line][0])
            starts.append(segment.bare_prefix(start) if segment else start)
        return decode_bare(sources, starts, [line for line, _ in units])

    by_line: list[Sequence[Segment | None]] = [
        _segments(parts) if parts else [None] for parts in marked.values()
    ]
    units = [(line, one) for line, own in enumerate(by_line) for one in own]
    found = translate(units)
    # A model that garbles a stand-in does better without any.
    again = [
        n for n, (_, one) in enumerate(units) if one and _lacks_stand_in(one, found[n][0].text)
    ]
    for n in again:
        units[n][1].drop_stand_ins()  # type: ignore[union-attr]
    for n, hypotheses in zip(again, translate([units[n] for n in again]), strict=True):
        found[n] = hypotheses

    cases = [
        (line, segment, one, *segment.cleaned(one.text))
        for (line, segment), hypotheses in zip(units, found, strict=True)
        if segment
        for one in hypotheses
    ]
    # A stand-in needs no alignment.
    asked = [case for case in cases if len(case[1].spans) > len(case[4])]
    links = aligner().soft_links(
        [source(line, segment) for line, segment, *_ in asked],
        [output for *_, output, _ in asked],
        options,
        [line for line, *_ in asked],
    )
    links_of = {id(case): one for case, one in zip(asked, links, strict=True)}
    placed: dict[Segment, list[Hypothesis]] = {}
    for case in cases:
        _, segment, one, output, present = case
        text = segment.written(output)
        if id(case) in links_of:
            text = Placement(segment, output, present, links_of[id(case)]).text()
        placed.setdefault(segment, []).append(one.with_text(text))
    plain = {line: one for (line, segment), one in zip(units, found, strict=True) if not segment}
    return [
        plain.get(line) or _joined(parts, placed, prefixes[line]) for line, parts in marked.items()
    ]


def _segments(parts: Parts) -> list[Segment]:
    return [one for one in parts if isinstance(one, Segment)]


def _lacks_stand_in(segment: Segment, output: str) -> bool:
    return len(segment.cleaned(output)[1]) < len(segment.stand_ins)


def _joined(parts: Parts, placed: dict[Segment, list[Hypothesis]], prefix: str) -> list[Hypothesis]:
    """The nth hypothesis of a text joins the nth of each of its segments."""
    joined = []
    for rank in range(max((len(placed[one]) for one in _segments(parts)), default=1)):
        own = {one: placed[one][: rank + 1][-1] for one in _segments(parts)}
        text = "".join(one if isinstance(one, str) else own[one].text for one in parts)
        text = text if own else _after_prefix(text, prefix)
        joined.append(Hypothesis.of_parts(text, list(own.values())))
    return joined


def _after_prefix(copied: str, prefix: str) -> str:
    """A text without words follows its prefix, which may already hold it or its start."""
    if not prefix.strip():
        return copied
    if copied in prefix:
        return prefix
    for word in re.finditer(r"\S+", prefix):
        if copied.startswith(prefix[word.start() :]):
            return prefix[: word.start()] + copied
    return prefix + " " * (not prefix[-1].isspace()) + copied


def _spells_stand_ins(run: Experiment) -> bool:
    try:
        return all(
            one.decode(one.encode("X1")).strip().upper() == "X1" for one in run.encoders.values()
        )
    except (ValueError, KeyError):
        return False
