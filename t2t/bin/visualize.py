"""t2t-visualize: writes a page that shows a model's attention."""

from absl import flags

from t2t import runtime
from t2t.bin import flag, run_flags
from t2t.bin.command import Command, require
from t2t.io import files

_FLAGS = [
    flag.string("input", "The text to run the model on."),
    flag.string("target", "The output to show. Default: the model's own."),
    flag.path("html_file", "Where to write the page, or - for standard output.", "attention.html"),
    flag.path("output_dir", "The run folder, or a SavedModel export.", ""),
    flag.string("decode_hparams", "How to find the model's own output: beam_size=1.", ""),
    *run_flags.NAMES,
    run_flags.BACKEND,
    run_flags.CHECKPOINT,
]


def _visualize(values: flags.FlagValues) -> None:
    runtime.choose_backend(values.backend)
    from t2t import loading
    from t2t.inference import records
    from t2t.inference.decode_hparams import decode_hparams
    from t2t.visualization.attention_view import page_of

    require(values, "input")
    run_flags.require_run(values)
    files.check_output(values.html_file)
    if values.t2t_usr_dir:
        from t2t.compat.usr_dir import import_usr_dir

        import_usr_dir(values.t2t_usr_dir)
    model, _ = loading.open_model(
        [values.output_dir], run_flags.names(values), values.checkpoint_path
    )
    options = decode_hparams(values.decode_hparams, model.defaults)
    page = page_of(model, values.input, values.target, options)
    records.write_records(values.html_file, [page.html], delimiter="")


COMMAND = Command(
    "t2t-visualize",
    "Writes one HTML page, which needs no network, with a model's attention on a text.",
    _FLAGS,
    _visualize,
)
