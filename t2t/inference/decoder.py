"""What t2t-decoder does with a loaded model: it chooses the input, and scores or decodes it."""

import dataclasses
import logging
import os
import re
import stat
import sys
from typing import Any, Literal

from t2t.checkpoints.checkpoint import Checkpoint
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import limits, records, task_kind
from t2t.inference.decode_hparams import with_defaults
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions, format_records
from t2t.io import files
from t2t.io.lines import read_lines

logger = logging.getLogger(__name__)

_PREFIXES_NEED_A_FILE = "--decode_prefix_file goes with --decode_from_file or standard input."
_INPUT_IS_IGNORED = (
    "Standard input is NOT read, because these flags ask for the stored examples. To decode "
    "standard input instead, add --decode_from_file=-."
)


@dataclasses.dataclass(frozen=True)
class DecodeJob:
    """The flags of t2t-decoder."""

    options: HParams
    overrides: str  # --decode_hparams, as it was typed.
    split: str | None  # None unless --data_dir or --eval_use_test_set asks for one.
    score_file: str
    prefix_file: str | None
    interactive: bool
    keep_timestamp: bool

    def check(self) -> None:
        """Refuses the mistakes that show before the model is loaded."""
        shard, shards = self.options.shard_id, self.options.shards
        if not 0 <= shard < max(shards, 1):
            raise UserError(f"Shard {shard} is not among {shards}, counted from 0.")
        if self.prefix_file and (self.score_file or self.interactive):
            raise UserError(_PREFIXES_NEED_A_FILE)
        if not files.is_dir(self.options.decode_to_file):  # A folder may be meant for images.
            self._check_outputs()

    def options_for(self, defaults: dict[str, Any]) -> HParams:
        return with_defaults(self.options, self.overrides, defaults)

    def only_searches(self, has_named_files: bool) -> bool:
        """Whether it decodes texts without prefixes. The stored split must agree with t2t-eval."""
        if self.score_file or self.prefix_file:
            return False
        is_given = self.interactive or self.options.decode_from_file
        return bool(is_given) or self._reads(_redirected_input(), has_named_files)

    def run(self, model: LoadedModel, checkpoint: Checkpoint, output: OutputOptions) -> None:
        if model.writes_lines:
            self._check_outputs()
        elif self.interactive:
            raise UserError("This model writes images, so --decode_interactive shows nothing.")
        options = self.options_for(model.defaults)
        model.check(options)
        if options.return_alignments:
            self._check_alignments(model, options)
        if self.score_file:
            score_file(model, self.score_file, options)
        elif self.interactive:
            decode_interactively(model, options, output)
        else:
            self._decode(model, checkpoint, options, output)

    def _decode(
        self, model: LoadedModel, checkpoint: Checkpoint, options: HParams, output: OutputOptions
    ) -> None:
        kind = task_kind.of(model.experiment)
        if not kind.reads_text and (self.prefix_file or self.keep_timestamp):
            raise UserError("--decode_prefix_file and --keep_timestamp are for models of text.")
        # A generator needs no input, so it reads standard input only under --decode_from_file=-.
        stdin = _redirected_input() if model.writes_lines and not options.decode_from_file else None
        if self._reads(stdin, output.named_files):
            options = options.replace(decode_from_file="-")
        if options.decode_from_file:
            written = kind.decode_file(model, options, output, self.prefix_file)
            if written and self.keep_timestamp and not records.is_stream(written):
                files.copy_modified_time(checkpoint.main_file, written)
        elif self.prefix_file:
            raise UserError(_PREFIXES_NEED_A_FILE)
        elif stdin in ("file", "pipe"):
            logger.warning(_INPUT_IS_IGNORED)
            kind.decode_split(model, self.split, options, output)
            logger.warning(_INPUT_IS_IGNORED)  # The outputs have scrolled the first one away.
        else:
            kind.decode_split(model, self.split, options, output)

    def _reads(self, stdin: str | None, has_named_files: bool) -> bool:
        # Jobs often inherit a pipe that never closes, so flags that ask for a split outrank one.
        return not has_named_files and bool(stdin == "file" if self.split else stdin)

    def _check_outputs(self) -> None:
        stdin = None if self.options.decode_from_file or self.score_file else "-"
        records.check_outputs(self.options, self.score_file, self.prefix_file, stdin)

    def _check_alignments(self, model: LoadedModel, options: HParams) -> None:
        if self.score_file:
            raise UserError("return_alignments does not go with --score_file.")
        for key in ("decode_reference", "identity_output", "skip_eos_postprocess"):
            if options.get(key):
                raise UserError(f"return_alignments does not go with {key}.")
        model.aligner().check(options)


def _redirected_input() -> Literal["file", "empty file", "pipe"] | None:
    """Returns what standard input is, or None for a terminal or /dev/null."""
    try:
        status = os.fstat(sys.stdin.fileno())
    except (AttributeError, OSError):  # It is closed.
        return None
    if stat.S_ISREG(status.st_mode):
        return "file" if status.st_size else "empty file"
    return None if stat.S_ISCHR(status.st_mode) else "pipe"


def decode_interactively(model: LoadedModel, options: HParams, output: OutputOptions) -> None:
    print(
        "Type a line to decode. dl=N sets extra_length, ns=N the number of tries; q quits.",
        file=sys.stderr,
    )
    tries = max(options.num_samples, 1)
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line or line.strip() == "q":
            return
        if setting := re.fullmatch(r"(dl|ns)=(\d{1,4})\s*", line):
            if setting[1] == "dl":
                options = options.replace(extra_length=int(setting[2]))
            else:
                tries = max(int(setting[2]), 1)
            continue
        texts = [line.rstrip("\r\n")] * tries
        try:
            results = model.decode_texts(texts, None, options)
        except UserError as error:
            print(error, file=sys.stderr)
        else:
            records.write_records(None, format_records(model, texts, results, options, output))


def score_file(model: LoadedModel, path: str, options: HParams) -> None:
    """Writes the mean loss per token of each line `input<tab>target`, as Tensor2Tensor does."""
    task = model.experiment.task
    sources, targets = [], []
    lines = list(read_lines(path))
    kept = records.without_blank_end(lines) if task.has_inputs else lines
    for number, line in enumerate(kept, 1):
        # A spreadsheet may add empty columns.
        *source, target = re.sub(r"^([^\t]*\t[^\t]*)\t\s*$", r"\1", line).split("\t")
        if task.is_classification and len(source) == 2:  # A pair of texts.
            source = ["\t".join(source)]
        if len(source) > 1 or (task.has_inputs and not source):
            raise UserError(
                f"{path}, line {number}: expected an input, one tab and a target, but found "
                f"{len(source) or 'no'} tabs."
            )
        sources.append(source[0] if source and (task.has_inputs or task.subtasks) else "")
        targets.append(target.strip())

    def score(inputs: list[str], texts: list[str]) -> list[tuple[float, int]]:
        return model.score_texts(inputs, targets if task.is_classification else texts, options)

    scores, refusal = limits.without_refused(score, sources, targets)
    losses = [f"{-one[0] / one[1] * task.loss_multiplier:.6f}" if one else "nan" for one in scores]
    records.write_records(options.decode_to_file, losses)
    if refusal:
        raise UserError(f"{refusal}\nSuch a line has the score nan. The others are written.")
