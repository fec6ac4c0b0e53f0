"""Learning from a teacher's softened outputs, after Hinton, Vinyals and Dean (2015)."""

from keras import ops

from t2t import registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.models.model import Model, Output
from t2t.tensors import Features, Tensor


@registry.register_model
class Distillation(Model):
    """Adds the teacher's term to the training loss of the model class that it is mixed into.

    The result has the student's weights and nothing else, so its checkpoints are ordinary ones.
    """

    def __init__(self, hparams: HParams, task: Task) -> None:
        if type(self) is Distillation:
            raise UserError(
                "The model distillation is trained by t2t-distill, whose two folders are ordinary "
                "runs that need no --model. t2t cannot read Tensor2Tensor's checkpoints of it."
            )
        super().__init__(hparams, task)

    @classmethod
    def of(cls, student: type[Model]) -> type["Distillation"]:
        members = {"REGISTERED_NAME": student.REGISTERED_NAME, "family": student.family}
        return type(student.__name__, (cls, student), members)

    def learn_from(self, teacher: Model) -> None:
        # Inside a function, Keras does not count the teacher's weights among the student's.
        self._teacher = lambda: teacher

    @property
    def packs_exactly(self) -> bool:
        return super().packs_exactly and self._teacher().packs_exactly

    @property
    def frozen_layers(self) -> list[Model]:
        return [self._teacher()]

    def call(self, features: Features, training: bool = False) -> Output:
        output = super().call(features, training)
        if not training:
            return output
        # Either model may have rounded its vocabulary up.
        teacher = self._teacher()(features, training=False).logits
        teacher = teacher[..., : self.task.vocab_sizes["targets"]]
        soft = softened_loss(output.logits, teacher, self.hparams.distill_temperature)
        balance = self.hparams.task_balance
        losses = output.losses | {
            "targets": balance * output.losses["targets"],
            "teacher": (1 - balance) * self.task.loss_multiplier * ops.sum(soft * output.weights),
        }
        return output._replace(losses=losses)


def softened_loss(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """The cross-entropy at each position, times T squared, which keeps the gradients' size.

    The teacher gives no probability to the classes beyond its last.
    """
    probs = ops.softmax(ops.stop_gradient(ops.cast(teacher_logits, "float32")) / temperature)
    logits = ops.cast(logits, "float32") / temperature
    expected = ops.sum(probs * logits[..., : probs.shape[-1]], axis=-1)
    return (ops.logsumexp(logits, axis=-1) - expected) * temperature**2
