"""Results, as a Markdown table and as JSON lines."""

import dataclasses
import datetime
import json
import sys
from collections.abc import Sequence

from benchmarks.bench import Measure


@dataclasses.dataclass(frozen=True)
class Result:
    """Among results with the same `work`, the first is the baseline for the others' speed."""

    work: str
    side: str
    measure: Measure
    goal: str = ""
    note: str = ""


def record(path: str, row: str, result: Result, quick: bool) -> None:
    entry = {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "row": row,
        "quick": quick,
        **dataclasses.asdict(result),
    }
    with open(path, "a", encoding="utf-8") as file:
        print(json.dumps(entry), file=file)
    seconds = result.measure.seconds
    print(f"{result.work}, {result.side}: {seconds:.4g} s. {result.note}", file=sys.stderr)


def table(results: Sequence[Result]) -> str:
    rows = [["Work", "Side", "Seconds", "Speed", "Goal", "Peak MB", "Note"], ["---"] * 7]
    baselines: dict[str, Result] = {}
    for result in results:
        baseline = baselines.setdefault(result.work, result)
        seconds, peak = result.measure.seconds, result.measure.peak_mb
        rows.append(
            [
                result.work if result is baseline else "",
                result.side,
                f"{seconds:.3g}" if seconds < 100 else f"{seconds:.0f}",
                f"{baseline.measure.seconds / seconds:.2f}x",
                result.goal,
                f"{peak:.0f}" if peak else "",
                result.note,
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
