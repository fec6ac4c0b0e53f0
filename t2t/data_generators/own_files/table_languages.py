"""Chooses two languages of a translation memory, and finds their texts in each unit."""

import collections
from collections.abc import Iterator, Sequence

from t2t.data_generators.own_files.table_cells import canonical
from t2t.data_generators.own_files.table_columns import Layout
from t2t.errors import UserError
from t2t.io.delimited import Row
from t2t.io.tables import Table
from t2t.io.tmx import primary_language


class Languages:
    """A tag such as "en" covers "en-us" and "en-gb", unless mixing them would spoil the data."""

    def __init__(self, table: Table, wanted: Sequence[str]) -> None:
        self._table = table
        layout = Layout.of(table, None, (), is_labeled=False)
        primaries = list(dict.fromkeys(map(primary_language, table.names)))
        if wanted:
            self.tags = [self._find(layout, one) for one in wanted]
        elif len(primaries) == 2:
            self.tags = primaries
        else:
            self.tags = [table.names[index] for index in layout.guess()]
        if len(set(self.tags)) != 2:
            raise UserError(
                f"--columns must name two languages of {table.path}. {layout.listing()}"
            )

    def select(self, units: Iterator[Row], skipped: collections.Counter[str]) -> Iterator[Row]:
        """Yields each unit's source and target. A side that it lacks is empty."""
        seen: dict[str, set[str]] = {tag: set() for tag in self.tags}
        for unit in units:
            cells = []
            for tag in self.tags:
                texts = self._texts(unit, tag, seen[tag])
                cells.append(texts[0] if texts else "")
                if len(texts) > 1:
                    skipped["as further texts of one language in a unit"] += len(texts) - 1
            yield Row(unit.line, cells)

    def _find(self, layout: Layout, wanted: str) -> str:
        if wanted.isdecimal():
            return layout.names[layout.find(wanted)]
        written = wanted.lower().replace("_", "-")
        for name in self._table.all_names():
            for tag in (written, canonical(wanted)):
                if _covers(tag, name):
                    return tag
        raise layout.error(wanted, "no column")

    def _texts(self, unit: Row, tag: str, seen: set[str]) -> list[str]:
        """Returns a unit's texts for `tag`, the best first. `seen` collects the tag's variants."""
        found = [
            (name, text)
            for name, text in zip(unit.keys or (), unit.cells, strict=True)
            if text and (name == tag or (_covers(tag, name) and name not in self.tags))
        ]
        is_plain = tag in self._table.names  # The plain tag is then a variant of its own.
        if is_plain:
            found = [one for one in found if _standard(tag) in (None, _standard(one[0]))]
        names = {name for name, _ in found}
        # A unit with two variants shows that the memory keeps them apart.
        are_apart = len(names) > 1 and tag != "en" and not is_plain
        if are_apart or not names <= seen:
            seen |= names
            if are_apart or len(set(map(_standard, seen)) - {None}) > 1:
                choice = ",".join(min(seen - {tag}) if one == tag else one for one in self.tags)
                raise UserError(
                    f"{self._table.path} has the variants {', '.join(sorted(seen))}, which one "
                    f"model should not mix. Choose one, as in --columns={choice}."
                )
        # Sorting by name takes the same variant from each unit.
        return [text for _, text in sorted(found, key=lambda one: one[0])]


def _covers(tag: str, name: str) -> bool:
    return name == tag or name.startswith(tag + "-")


def _standard(tag: str) -> str | None:
    """Returns the script or written standard that a tag implies, or None if it implies none."""
    language, *subtags = tag.split("-")
    if script := next((one for one in subtags if len(one) == 4 and one.isalpha()), None):
        return script
    if language == "zh":
        return "hant" if {"tw", "hk", "mo", "cht"} & set(subtags) else "hans"
    if language == "pt" and subtags:
        return "brazilian" if "br" in subtags else "european"
    return "cyrl" if language == "sr" else None
