"""Runs the jobs of a datagen as Apache Beam pipelines, one for each stage."""

import argparse
import contextlib
import dataclasses
import functools
import io
import logging
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from t2t.data_generators.engine.runners import Job
from t2t.errors import T2TError, UserError, did_you_mean, import_extra
from t2t.io import files

logger = logging.getLogger(__name__)

# Beam's own default, DirectRunner, downloads a program when it first runs.
_LOCAL_RUNNER = "FnApiRunner"


class BeamRunner:
    """`options` are Beam's flags. A worker calls `set_up` before it unpickles the problem."""

    def __init__(self, options: Sequence[str], set_up: Callable[[], object] | None = None) -> None:
        import_extra("apache_beam", "beam")
        self._options = _checked(options)
        self._set_up = set_up

    def run(self, description: str, job: Job, indices: Sequence[int], folder: str) -> None:
        import apache_beam as beam
        from apache_beam.internal import pickler
        from apache_beam.options.pipeline_options import PipelineOptions

        logger.info("%s: %d jobs on Beam", description, len(indices))
        try:
            pickled_job = pickler.dumps(job)
        except Exception as error:
            raise UserError(f"Beam cannot send the problem to its workers: {error}") from error
        with _receipts_in(folder) as receipts:
            call = _RemoteCall(self._set_up, pickled_job, receipts)
            try:
                with beam.Pipeline(options=PipelineOptions(self._options)) as pipeline:
                    pipeline | beam.Create(indices, reshuffle=True) | description >> beam.Map(call)
            except Exception as error:
                for path in files.list_dir(receipts, "*.refused"):
                    raise UserError(files.read_bytes(path).decode()) from None
                cause = str(error).strip().rpartition("\n")[2]
                raise T2TError(f"The Beam pipeline failed: {cause}") from error
            if len(files.list_dir(receipts, "*.done")) < len(indices):
                raise T2TError(f"The Beam pipeline ended, but not all jobs reported to {folder}.")


@contextlib.contextmanager
def _receipts_in(folder: str) -> Iterator[str]:
    receipts = files.absolute(os.path.join(folder, f".beam{uuid.uuid4().hex[:8]}.partial"))
    files.write_text(os.path.join(receipts, "open"), "")  # A bucket has no empty folders.
    try:
        if not files.is_remote(folder):  # Workers may run under another account.
            os.chmod(receipts, os.stat(folder).st_mode)
        yield receipts
    finally:
        with contextlib.suppress(OSError):
            files.remove(receipts)


@dataclasses.dataclass(frozen=True)
class _RemoteCall:
    """Leaves a receipt for each job, since runners differ in how they report an exception."""

    set_up: Callable[[], object] | None
    pickled_job: bytes
    receipts: str

    def __call__(self, index: int) -> None:
        if not files.is_dir(self.receipts):
            folder = os.path.dirname(self.receipts)
            raise T2TError(f"A worker does not see {folder}. Mount it at that path on every one.")
        receipt = os.path.join(self.receipts, str(index))
        try:
            self._job(index)
        except UserError as error:
            files.write_text(f"{receipt}.refused", str(error))
            raise
        files.write_text(f"{receipt}.done", "")

    @functools.cached_property
    def _job(self) -> Any:
        from apache_beam.internal import pickler

        if self.set_up:
            self.set_up()
        return pickler.loads(self.pickled_job)


def _checked(arguments: Sequence[str]) -> list[str]:
    """Returns the options with a runner. Refuses mistakes now, not after hours of reading."""
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners import create_runner

    if arguments and not arguments[0].startswith("--"):
        raise UserError(f"Beam's options are written --name=value, not {arguments[0]!r}.")
    stderr = io.StringIO()
    try:
        with contextlib.redirect_stderr(stderr):
            known = PipelineOptions([]).get_all_options()
            given = PipelineOptions(arguments).get_all_options(retain_unknown_options=True)
        runner = given["runner"] or _LOCAL_RUNNER
        is_local = type(create_runner(runner)).__name__ == _LOCAL_RUNNER
    except (SystemExit, argparse.ArgumentError, ValueError, ImportError) as error:
        cause = stderr.getvalue().strip().rpartition("error: ")[2] or error
        raise UserError(f"Beam refuses its options: {cause}") from error
    # Other runners have options that Beam's Python side only passes on.
    if is_local and (unknown := sorted(given.keys() - known.keys())):
        raise UserError(f"Beam has no --{unknown[0]}.{did_you_mean(unknown[0], known, '--')}")
    return [f"--runner={runner}", *arguments]
