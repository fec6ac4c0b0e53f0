"""An encoder or a decoder whose steps share their blocks."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, NamedTuple

from keras import ops

from t2t import backend
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.attention_bias import MASKED_LOGIT
from t2t.layers.dropout import Dropout
from t2t.layers.precision import full
from t2t.layers.recomputation import recomputed
from t2t.layers.transformer_stack import TransformerStack
from t2t.models.transformer_parts import build_positions, build_processing
from t2t.models.universal_transformer.layers import Signals, build_block
from t2t.models.universal_transformer.recurrences import RECURRENCES, GatedRecurrence, Pass
from t2t.tensors import Features, Tensor


class Pondering(NamedTuple):
    """What a model and its stacks tell each other, past the Transformer's code between them.

    The keys are the features that the stacks read: `inputs` and `targets`.
    """

    costs: Features  # Each stack with adaptive computation time adds its [batch, length].
    widths: Features  # The batch's longest rows, to let their padding in as Tensor2Tensor did.


_pondering: contextvars.ContextVar[Pondering] = contextvars.ContextVar("pondering")


@contextlib.contextmanager
def pondering(widths: Features) -> Iterator[Features]:
    """Collects the costs of the stacks that this thread calls."""
    token = _pondering.set(Pondering({}, widths))
    try:
        yield _pondering.get().costs
    finally:
        _pondering.reset(token)


class UniversalStack(TransformerStack):
    """`blocks` holds those before the recurrence, the shared ones, and those after it.

    The cache has an entry for each use of a block, and a last one for the steps themselves.
    """

    def __init__(self, hparams: HParams, causal: bool, has_memory: bool, name: str) -> None:
        recurrence = RECURRENCES[hparams.recurrence_type](hparams)
        has_cell = isinstance(recurrence, GatedRecurrence)
        has_feed_forward = hparams.add_ffn_unit_to_the_transition_function or not has_cell
        mixed = hparams.mix_with_transformer or ""
        counts = {
            "before_ut_": hparams.num_mixedin_layers * ("before_ut" in mixed),
            "": hparams.num_inrecurrence_layers,
            "after_ut_": hparams.num_mixedin_layers * ("after_ut" in mixed),
        }
        blocks = [
            build_block(
                hparams, causal, has_memory, f"{kind}layer_{n}", bool(kind) or has_feed_forward
            )
            for kind, count in counts.items()
            for n in range(count)
        ]
        super().__init__(
            build_positions(hparams),
            Dropout(hparams.layer_prepostprocess_dropout),
            blocks,
            build_processing(hparams, hparams.layer_preprocess_sequence, "final"),
            recomputes=bool(hparams.get("recompute_layers")),
            name=name,
        )
        first, end = counts["before_ut_"], len(blocks) - counts["after_ut_"]
        self.before, self.shared, self.after = (
            range(first),
            range(first, end),
            range(end, len(blocks)),
        )
        self.recurrence = recurrence
        self.signals = Signals(hparams, recurrence.steps)
        self.feature = "targets" if causal else "inputs"
        self.averages = hparams.recurrence_type == "act" and hparams.act_type == "global"
        self.skips_padding = hparams.use_pad_remover and not causal

    def empty_cache(self, rows: Tensor) -> list[Any]:
        uses = [*self.before, *[*self.shared] * self.recurrence.steps, *self.after]
        own: dict[str, Any] = {}
        for step in range(self.recurrence.steps):
            if self.signals.sru is not None:
                own[f"sru_{step}"] = self.signals.sru.empty_cache(rows)
            if self.averages:
                own[f"halting_{step}"] = ops.zeros((rows, 0, 1), "float32")
        return [*(self.blocks[number].empty_cache(rows) for number in uses), own]

    def call(
        self,
        x: Tensor,
        positions: Tensor,
        memories: list[Features] | None = None,
        caches: list[Any] | None = None,
        training: bool = False,
        source: Tensor | None = None,
        **arguments: Any,
    ) -> tuple[Tensor, list[Any]]:
        if source is not None:  # All steps attend to the same keys and values.
            memories = self.remember(source)
        old, new, own = iter(caches or ()), [], dict(caches[-1] if caches else {})
        record = _pondering.get(Pondering({}, {}))
        visible, lengths = self._extent(x, arguments, record.widths.get(self.feature))
        if self.positions is not None:
            x = full(x) + full(self.positions(positions))
        if record.widths:  # Tensor2Tensor's steps counted through all examples of a packed row.
            positions = ops.arange(ops.shape(x)[1])
            # Its relative attention counted the padding as length. This bias masks, but counts.
            floor = ops.where(visible[:, None] > 0, MASKED_LOGIT / 4, MASKED_LOGIT)
            arguments["bias"] = ops.maximum(arguments["bias"], floor)

        def run_blocks(x: Tensor, numbers: range = self.shared) -> Tensor:
            x = ops.cast(x, self.compute_dtype)
            for number in numbers:
                block, given = self.blocks[number], {"memory": memories and memories[number]}
                if training and self.recomputes:
                    x = recomputed(block.as_branch(), x, arguments | given)
                else:
                    x, cache = block(
                        x, cache=next(old, None), training=training, **arguments, **given
                    )
                    new.append(cache)
            return full(x)

        def run_unshared(x: Tensor, numbers: range) -> Tensor:
            if numbers and self.signals.positions is not None:
                x += self.signals.positions(positions)
            return run_blocks(x, numbers)

        def prepare(x: Tensor, step: int) -> Tensor:
            key, place = f"sru_{step}", {"step": step, "positions": positions, "lengths": lengths}
            x, cache = self.signals(x, cache=own.get(key), training=training, **place)
            if key in own:
                own[key] = cache
            return x

        def average(values: Tensor, step: int) -> Tensor:
            if (key := f"halting_{step}") in own:
                own[key] = backend.write_slot(own[key], values[..., None], arguments["index"])
                values = own[key][..., 0]
            count = ops.maximum(ops.sum(visible, axis=-1), 1.0)
            return ops.sum(visible * values[:, None], axis=-1) / count

        present = arguments["present"] if self.skips_padding else None
        x = run_unshared(full(self.dropout(x, training=training)), self.before)
        x, cost = self.recurrence.run(x, Pass(prepare, run_blocks, average, present, training))
        if cost is not None:
            record.costs[self.feature] = cost
        return self.final(run_unshared(x, self.after), training=training), [*new, own]

    def _extent(self, x: Tensor, arguments: dict[str, Any], width: Tensor) -> tuple[Tensor, Tensor]:
        """Returns 1 for what each position may see, [batch, queries, keys], and its input's length.

        A decoder takes its input's length because its own is unknown until it ends.
        """
        if width is not None:
            return full(ops.arange(ops.shape(x)[1]) < width)[None, None], width
        names = "bias", "memory_bias" if "memory_bias" in arguments else "bias"
        visible, inputs = (arguments[name][:, 0] > MASKED_LOGIT / 2 for name in names)
        lengths = ops.sum(ops.cast(inputs, "int32"), axis=-1)
        beams = ops.shape(x)[0] // ops.shape(lengths)[0]
        return full(visible), ops.repeat(lengths, beams, axis=0)


def build_stack(
    hparams: HParams, layers: int, *, causal: bool, has_memory: bool, name: str
) -> TransformerStack:
    """The number of `layers` is the Transformer's, and has no meaning here."""
    if causal and not has_memory and hparams.position_start_index == "step":
        raise UserError(
            "position_start_index=step shifts by a share of the input's length, so it needs a "
            "problem with inputs."
        )
    return UniversalStack(hparams, causal, has_memory, name)
