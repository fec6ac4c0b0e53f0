"""What lies between the encoder and the decoder, and what is remembered from frame to frame."""

from keras import ops

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.layers.conv_lstm import ConvLSTM, LSTMState
from t2t.layers.convolution import Convolution
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.layer_norm import LayerNorm
from t2t.modalities.initializer import initializer_of
from t2t.models.next_frame.injection import Shape
from t2t.models.next_frame.strided import activation_of
from t2t.tensors import Tensor

Cells = tuple[LSTMState, ...]


class Convolutions(Layer):
    """Has no memory. Each convolution after the first is residual."""

    def __init__(self, shape: Shape, hparams: HParams) -> None:
        super().__init__(name="middle")
        width, numbers = shape[-1], range(hparams.num_hidden_layers)
        self.result_shape = shape
        self.dropout = Dropout(hparams.residual_dropout if numbers else 0.0)
        self.activation = activation_of(hparams)
        self.convolutions = [
            Convolution((width, width), 3, initializer_of(hparams), use_bias=True, name=f"conv_{n}")
            for n in numbers
        ]
        self.norms = [LayerNorm(width, name=f"norm_{n}") for n in numbers[1:]]

    def initial_state(self, batch: Tensor) -> Cells:
        return ()

    def call(self, x: Tensor, cells: Cells, training: bool = False) -> tuple[Tensor, Cells]:
        for number, convolve in enumerate(self.convolutions):
            y = self.activation(convolve(self.dropout(x, training=training)))
            x = self.norms[number - 1](x + y) if number else y
        return x, ()


class ConvLSTMs(Layer):
    def __init__(self, shape: Shape, hparams: HParams) -> None:
        super().__init__(name="middle")
        width = hparams.num_lstm_filters
        self.result_shape = (*shape[:2], width)
        count, is_shared = hparams.num_lstm_layers, hparams.get("share_lstm_weights", False)
        if is_shared and count > 1 and width != shape[-1]:
            raise UserError(f"share_lstm_weights needs num_lstm_filters={shape[-1]}, not {width}.")
        distinct = [
            ConvLSTM(
                (width if n else shape[-1], width), 5, initializer_of(hparams), name=f"lstm_{n}"
            )
            for n in range(1 if is_shared else count)
        ]
        self.stack = distinct * count if is_shared else distinct

    def initial_state(self, batch: Tensor) -> Cells:
        return tuple(lstm.initial_state(batch, *self.result_shape[:2]) for lstm in self.stack)

    def call(self, x: Tensor, cells: Cells, training: bool = False) -> tuple[Tensor, Cells]:
        following = []
        for lstm, state in zip(self.stack, cells, strict=True):
            following.append(lstm(x, state))
            x = following[-1].hidden
        return x, tuple(following)


class PixelMemory(Layer):
    """A vector for each pixel, into which a gate lets each frame, as in a GRU."""

    def __init__(self, frame_shape: Shape, hparams: HParams) -> None:
        super().__init__(name="memory")
        self.width = hparams.recurrent_state_size
        self.shape = (*frame_shape[:2], self.width)
        widths = self.width + frame_shape[-1], 2 * self.width
        self.gates = Convolution(widths, 3, initializer_of(hparams), use_bias=True, name="gates")

    def initial_state(self, batch: Tensor) -> Tensor:
        return ops.zeros((batch, *self.shape), self.compute_dtype)

    def call(self, memory: Tensor, frame: Tensor) -> Tensor:
        keep, news = ops.split(self.gates(ops.concatenate([memory, frame], axis=-1)), 2, axis=-1)
        keep = ops.sigmoid(keep)
        return keep * memory + (1 - keep) * ops.tanh(news)
