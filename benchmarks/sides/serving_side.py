"""Offline decoding, set up as t2t-decoder does it, for the server to be compared with."""

import time
from typing import Any

import timing

import t2t
from t2t import runtime
from t2t.compat.usr_dir import import_usr_dir


def offline(
    text: str, output_dir: str, data_dir: str | None = None, t2t_usr_dir: str | None = None
) -> dict[str, Any]:
    runtime.share_cores_among_workers()
    runtime.prepare_process()
    import_usr_dir(t2t_usr_dir)
    model = t2t.load(output_dir, data_dir=data_dir)
    lines = timing.read_lines(text)
    model.decode(lines[:8])
    before = time.process_time()
    seconds, outputs = timing.timed(model.decode, lines)
    return {"seconds": seconds, "cpu_seconds": time.process_time() - before, "outputs": outputs}


if __name__ == "__main__":
    timing.main(offline)
