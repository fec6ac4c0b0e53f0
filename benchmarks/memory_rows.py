"""Memory: what a training step needs, by the depth of the model."""

import dataclasses
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Result

_KINDS = {
    "Plain": ("transformer", False),
    "recompute_layers": ("transformer", True),
    "transformer_revnet": ("transformer_revnet", False),
}
# Narrow, with many tokens, so that what grows with the weights is small beside the activations.
_SIZES = {"hidden_size": 32, "filter_size": 128, "num_heads": 2}


def memory(bench: Bench) -> Iterator[Result]:
    """The memory of a training step with 2 and with 12 layers (about 8 minutes; Linux).

    The peak is how far a step on 256 x 64 tokens raises resident memory, in a fresh process that
    has compiled it. That leaves out weights and the optimizer's state, and includes gradients.
    """
    rows, length, depths = (2, 4, (1,)) if bench.quick else (256, 64, (2, 12))
    for use_xla in (False,) if bench.quick else (True, False):
        for layers in depths:
            work = f"A step with {layers} layers, {'XLA' if use_xla else 'plain graph'}"
            for side, (model, recomputes) in _KINDS.items():
                hparams = _SIZES | {"num_hidden_layers": layers, "recompute_layers": recomputes}
                job = {"model": model, "rows": rows, "length": length, "use_xla": use_xla}
                measure = bench.call("memory", "step", hparams=hparams, **job)
                measure = dataclasses.replace(measure, peak_mb=measure.details["step_mb"])
                goal = "Flat" if model == "transformer_revnet" else ""
                note = f"Gradients are up to {measure.details['weights_mb']:.1f} MB of it"
                yield Result(work, side, measure, goal, note)
