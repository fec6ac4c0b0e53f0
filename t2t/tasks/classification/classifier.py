"""A text classifier as `t2t.load` returns it."""

from t2t.hparams import HParams
from t2t.inference import limits
from t2t.inference.loaded_model import Attention, LoadedModel
from t2t.text import truncation
from t2t.text.text_encoder import EOS_ID
from t2t.text.wordpiece_encoder import CLASS_ID


class TextClassifier(LoadedModel):
    def attend(self, text: str, target: str | None, options: HParams, limit: int) -> Attention:
        attention = super().attend(text, target, options, limit)
        if not limits.fits_inputs_itself(self.experiment):
            return attention
        # BERT truncates its input, and reads [CLS] before it.
        room = self.experiment.hparams.max_positions - 2
        read = truncation.longest_first(attention.inputs[:-1], room)
        return attention._replace(inputs=[CLASS_ID, *read, EOS_ID])
