"""Offline decoding, set up as t2t-decoder does it, for the server to be compared with."""

import time
from typing import Any

import timing

import t2t
from t2t import runtime
from t2t.compat.usr_dir import import_usr_dir


def offline(
    text: str,
    min_seconds: float,
    output_dir: str,
    data_dir: str | None = None,
    t2t_usr_dir: str | None = None,
) -> dict[str, Any]:
    """Decodes the text again until `min_seconds` have passed. The times are those of one pass."""
    runtime.share_cores_among_workers()
    runtime.prepare_process()
    import_usr_dir(t2t_usr_dir)
    model = t2t.load(output_dir, data_dir=data_dir)
    lines = timing.read_lines(text)
    model.decode(lines[:8])
    before, passes = time.process_time(), []
    while not passes or sum(passes) < min_seconds:
        seconds, outputs = timing.timed(model.decode, lines)
        passes.append(seconds)
    cpu_seconds = (time.process_time() - before) / len(passes)
    return {"seconds": sum(passes) / len(passes), "cpu_seconds": cpu_seconds, "outputs": outputs}


if __name__ == "__main__":
    timing.main(offline)
