"""The base of models that give an image one label."""

from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.layers.initializer import NamedInitializer
from t2t.modalities.class_label import ClassLabelModality
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality, PixelInputs
from t2t.models.model import Model


class ImageClassifier(Model):
    """`body` gets `inputs` as [batch, height, width, channels].

    It returns vectors of `output_width`, [batch, positions, width], whose mean is classified.
    """

    suits_xla_on_cpu = False

    @property
    def output_width(self) -> int:
        return self.hparams.hidden_size

    @property
    def initializer(self) -> NamedInitializer:
        return initializer_of(self.hparams)

    def make_modalities(self) -> dict[str, Modality]:
        task = self.task
        if task.modalities.get("inputs") != ModalityType.IMAGE or not task.is_classification:
            kinds = " to ".join(kind for _, kind in sorted(task.modalities.items()))
            raise UserError(
                f"The model {self.name} gives labels to images, but this problem is {kinds}. "
                "See docs/images.md."
            )
        if task.vocab_sizes["targets"] < 2:
            raise UserError(
                "The data has only one class. Give t2t-datagen a folder for each, or generate "
                "images with the problem's _rev form."
            )
        classes = task.table_size("targets", self.hparams.vocab_divisor)
        labels = ClassLabelModality(classes, self.output_width, self.initializer, name="targets")
        return {"inputs": PixelInputs(name="inputs"), "targets": labels}
