"""Runs t2t and its peers on the same work, one process at a time, and prints a table."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    bert_rows,
    cleaning_row,
    constraint_rows,
    cycle_gan_rows,
    decoding_rows,
    distillation_row,
    glow_rows,
    gpu_rows,
    image_generation_rows,
    image_rows,
    memory_rows,
    pretrained_rows,
    recipe_rows,
    report,
    serving_row,
    speech_row,
    text_rows,
    training_rows,
    video_rows,
    wikisum_row,
    world_model_row,
)
from benchmarks.bench import Bench, SideError
from t2t import accelerators
from t2t.io import files

ROWS = {
    "vocabulary": text_rows.vocabulary,
    "encode": text_rows.encode,
    "datagen": text_rows.datagen,
    "scaling": text_rows.scaling,
    "step": training_rows.step,
    "decoder": decoding_rows.decoder,
    "sentence": decoding_rows.sentence,
    "base": decoding_rows.base,
    "trainer": training_rows.trainer,
    "quality": training_rows.quality,
    **recipe_rows.ROWS,
    "wikisum": wikisum_row.wikisum,
    "cleaning": cleaning_row.cleaning,
    "distillation": distillation_row.distillation,
    "memory": memory_rows.memory,
    "serving": serving_row.serving,
    "serving_ct2": serving_row.serving_ct2,
    **image_rows.ROWS,
    **image_generation_rows.ROWS,
    **cycle_gan_rows.ROWS,
    **video_rows.ROWS,
    **glow_rows.ROWS,
    "world_model": world_model_row.world_model,
    "speech": speech_row.speech,
    **bert_rows.ROWS,
    **pretrained_rows.ROWS,
    **constraint_rows.ROWS,
    **gpu_rows.ROWS,
}
_TRAIN_MINUTES, _GPU_TRAIN_MINUTES = 9.0, 1.25


def main() -> int:
    arguments = _parse()
    results, failed = [], []
    for name in arguments.names:
        on_gpu = name in gpu_rows.ROWS
        with tempfile.TemporaryDirectory(prefix=f"t2t-{name}-") as work:
            bench = Bench(
                arguments.shared.resolve(),
                Path(work),
                arguments.quick,
                arguments.train_minutes or (_GPU_TRAIN_MINUTES if on_gpu else _TRAIN_MINUTES),
                arguments.serve_minutes,
                shows_gpu=on_gpu,
                with_peers=not arguments.no_peers,
                batch_tokens=arguments.batch_tokens,
                multi30k=arguments.multi30k,
            )
            try:
                for result in ROWS[name](bench):
                    results.append(result)
                    report.record(arguments.results, name, result, arguments.quick)
            except SideError as error:
                print(f"The row {name} failed. {error}", file=sys.stderr)
                failed.append(name)
    print(report.table(results))
    if arguments.quick:
        print("\nIn the small form the work is tiny, and these figures mean nothing.")
    if failed:
        print(f"\nFailed: {', '.join(failed)}. docs/benchmarks.md lists the inputs under --shared.")
    return 1 if failed else 0


def _parse() -> argparse.Namespace:
    rows = [f"  {name:<18}{(row.__doc__ or '').splitlines()[0]}" for name, row in ROWS.items()]
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["rows:", *rows]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "names",
        nargs="*",
        help="rows; gpu for those on a GPU, or all for the others; default: those before trainer",
    )
    parser.add_argument(
        "--shared",
        type=Path,
        default="../shared",
        help="holds data/ and reference/; default: %(default)s",
    )
    parser.add_argument(
        "--quick", "--small", action="store_true", help="only check that the rows run"
    )
    parser.add_argument(
        "--train_minutes",
        type=float,
        help=f"for rows that train; default: {_TRAIN_MINUTES:g}, on a GPU {_GPU_TRAIN_MINUTES}",
    )
    parser.add_argument(
        "--multi30k", type=Path, help="for gpu_multi30k; default: SHARED/data/multi30k"
    )
    parser.add_argument(
        "--batch_tokens",
        type=int,
        default=Bench.batch_tokens,
        help="for gpu_base and gpu_big; default: %(default)s",
    )
    parser.add_argument("--no_peers", action="store_true", help="on a GPU, measure t2t alone")
    parser.add_argument("--serve_minutes", type=float, default=5.0, help="for serving; default: 5")
    parser.add_argument(
        "--results",
        default=files.cache_dir("benchmarks", "results.jsonl"),
        help="where JSON lines are appended; default: %(default)s",
    )
    arguments = parser.parse_args()
    groups = {
        "all": [name for name in ROWS if name not in gpu_rows.ROWS],
        # In the small form, gpu_big would only repeat gpu_base.
        "gpu": [name for name in gpu_rows.ROWS if not (arguments.quick and name == "gpu_big")],
    }
    names = [row for name in arguments.names for row in groups.get(name, [name])]
    arguments.names = list(dict.fromkeys(names)) or list(ROWS)[: list(ROWS).index("trainer")]
    if unknown := set(names) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}. The rows are: {', '.join(ROWS)}")
    if gpu_rows.ROWS.keys() & names and not (arguments.quick or accelerators.has_nvidia_gpu()):
        parser.error("the gpu rows need an NVIDIA GPU. --small checks on a CPU that they run.")
    files.make_dirs(os.path.dirname(arguments.results))
    return arguments


if __name__ == "__main__":
    sys.exit(main())
