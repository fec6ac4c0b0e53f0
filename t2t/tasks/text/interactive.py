"""Decodes lines as they are typed."""

import re
import sys

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.loaded_model import LoadedModel
from t2t.inference.output_format import OutputOptions, format_records
from t2t.inference.records import write_records


def decode_interactively(model: LoadedModel, options: HParams, habits: OutputOptions) -> None:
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
            write_records(None, format_records(model, texts, results, options, habits), "\n")
