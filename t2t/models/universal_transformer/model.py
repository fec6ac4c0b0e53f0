"""The Universal Transformer, and its encoder alone."""

from collections.abc import Callable

from keras import ops, tree

from t2t import registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.precision import full
from t2t.models.model import Model
from t2t.models.transformer.encoder import TransformerEncoder
from t2t.models.transformer.model import Transformer
from t2t.models.transformer_parts import Encoder
from t2t.models.universal_transformer.stack import build_stack, pondering
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor


@registry.register_model
class UniversalTransformer(Transformer):
    """A Transformer that repeats one block, for a fixed number of steps or until it halts."""

    make_stack = staticmethod(build_stack)
    reads_prefix = False

    def body(self, features: Features, training: bool) -> tuple[Tensor, Features]:
        return _with_ponder_cost(self, super().body, features, training)

    def start_decoding(self, features: Features) -> Start:
        start = super().start_decoding(features)
        # The caches of convolutions and of the SRU are matrices, which keep their size.
        return start._replace(has_slots=tree.map_structure(lambda x: len(x.shape) > 2, start.cache))


@registry.register_model
class UniversalTransformerEncoder(TransformerEncoder):
    """Classifies or tags its input, as `transformer_encoder` does."""

    def __init__(self, hparams: HParams, task: Task) -> None:
        Model.__init__(self, hparams, task)  # The base class would make an ordinary encoder.
        if not task.has_inputs:
            raise UserError(f"{self.name} needs a problem with inputs. Use universal_transformer.")
        self.encoder = Encoder(hparams, task.target_space_id, build_stack)

    def body(self, features: Features, training: bool) -> tuple[Tensor, Features]:
        return _with_ponder_cost(self, super().body, features, training)


def _with_ponder_cost(
    model: Model, body: Callable[[Features, bool], Tensor], features: Features, training: bool
) -> tuple[Tensor, Features]:
    """Runs `body`, and adds the mean cost of each stack's steps as the loss `act_loss`."""
    present = {"targets": model.modalities["targets"].counted(features["targets_raw"])}
    if model.task.has_inputs:
        present["inputs"] = ops.any(features["inputs"] != 0, axis=-1)
    widths = {
        name: ops.max(ops.where(mask, ops.arange(ops.shape(mask)[1]) + 1, 0))
        for name, mask in present.items()
        if model.repeats_original_scores
    }
    with pondering(widths) as costs:
        vectors = body(features, training)
    if not (costs and model.hparams.act_loss_weight):
        return vectors, {}
    means = [
        ops.sum(cost * full(present[name])) / ops.maximum(ops.sum(full(present[name])), 1.0)
        for name, cost in costs.items()
    ]
    return vectors, {"act_loss": model.hparams.act_loss_weight * sum(means)}
