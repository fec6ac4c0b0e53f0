"""t2t-inspect: prints a problem's examples, or an hparams set, as JSON."""

import io
import json
import sys

from absl import flags

from t2t.bin import flag
from t2t.bin.command import Command, discard_output, require
from t2t.errors import UserError

FLAGS = [
    flag.string("problem", "Print this problem's examples, decoded, one JSON object per line."),
    flag.path("data_dir", "The folder that t2t-datagen wrote."),
    flag.choice("split", "Which examples to print.", ["train", "dev", "eval", "test"], "train"),
    flag.string("hparams_set", "Print this hparams set, as one JSON object."),
    flag.string("hparams", "Changes to that hparams set: a=1,b=[2,3]."),
    flag.path("t2t_usr_dir", "A Python package that registers your own problems and hparams sets."),
]


def _inspect(values: flags.FlagValues) -> None:
    from t2t.compat.usr_dir import import_usr_dir

    if bool(values.problem) == bool(values.hparams_set) or (values.problem and values.hparams):
        raise UserError("Give either --problem and --data_dir, or --hparams_set and any --hparams.")
    import_usr_dir(values.t2t_usr_dir)
    try:
        if values.problem:
            _print_examples(values)
        else:
            _print_hparams(values)
        sys.stdout.flush()
    except BrokenPipeError:  # A reader such as `head` has seen enough, and no work is lost.
        discard_output(sys.stdout)


def _print_examples(values: flags.FlagValues) -> None:
    from t2t import registry
    from t2t.data_generators.inspection import decoded_examples

    require(values, "data_dir")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # As JSON is, whatever the locale.
    split = "eval" if values.split == "dev" else values.split
    for features in decoded_examples(registry.problem(values.problem), values.data_dir, split):
        line = json.dumps(features, ensure_ascii=False, default=str)
        # JSON allows these three as they are, but many readers would end the line at them.
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        print(line)


def _print_hparams(values: flags.FlagValues) -> None:
    from t2t.settings import build_hparams

    print(build_hparams(values.hparams_set, values.hparams or "").to_json(sort_keys=True))


COMMAND = Command("t2t-inspect", "Prints examples or an hparams set as JSON.", FLAGS, _inspect)
