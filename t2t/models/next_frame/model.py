"""The four basic models. They differ in their latent, and in how they remember."""

from t2t import registry
from t2t.models.next_frame.discrete_latent import DiscreteLatent
from t2t.models.next_frame.gaussian_latent import GaussianLatent
from t2t.models.next_frame.injection import Shape
from t2t.models.next_frame.middle import ConvLSTMs
from t2t.models.next_frame.predictor import BasicPredictor


@registry.register_model
class NextFrameBasicDeterministic(BasicPredictor):
    """Predicts one frame from a stack of the last few (Oh et al., 2015)."""


@registry.register_model
class NextFrameBasicStochastic(BasicPredictor):
    """Adds a Gaussian latent, which stands for what the context does not tell."""

    needed_key = "latent_channels"

    def make_latent(self, shape: Shape) -> GaussianLatent:
        return GaussianLatent(shape, self.frame_shape, self.window + 1, self.hparams)


@registry.register_model
class NextFrameBasicStochasticDiscrete(BasicPredictor):
    """Reads one frame at a time into a memory for each pixel, and has a latent of bits."""

    is_recurrent = True
    needed_key = "bottleneck_bits"

    def make_latent(self, shape: Shape) -> DiscreteLatent:
        return DiscreteLatent(shape, self.frame_shape, self.action_size, self.hparams)


@registry.register_model
class NextFrameBasicRecurrent(NextFrameBasicStochasticDiscrete):
    """Has the latent of bits, and remembers in ConvLSTMs between the encoder and the decoder."""

    needed_key = "num_lstm_layers"

    def make_middle(self, shape: Shape) -> ConvLSTMs:
        return ConvLSTMs(shape, self.hparams)
