"""t2t's pre-norm Transformer with tied embeddings, as one would write it in PyTorch."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_INNER_DROPOUT = _SMOOTHING = 0.1  # The first is for attention weights and the ReLU.


def smoothing_entropy(size: int) -> float:
    """The lowest loss that smoothed labels allow, which t2t subtracts from the one it reports."""
    return -(1 - _SMOOTHING) * math.log(1 - _SMOOTHING) - _SMOOTHING * math.log(_SMOOTHING / size)


class Masks(NamedTuple):
    """Each is added to attention logits. Without them, a row holds one sentence and no padding."""

    encoder: Tensor | None = None
    decoder: Tensor | None = None
    cross: Tensor | None = None


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, is_cross: bool = False) -> None:
        super().__init__()
        self.heads, self.depth = heads, width // heads
        self.own = nn.Linear(width, width if is_cross else 3 * width, bias=False)
        self.of_memory = nn.Linear(width, 2 * width, bias=False) if is_cross else None
        self.output = nn.Linear(width, width, bias=False)

    def forward(
        self, x: Tensor, mask: Tensor | None, memory: Tensor | None = None, is_causal: bool = False
    ) -> Tensor:
        parts = self._split(self.own(x))
        if self.of_memory is not None:
            parts += self._split(self.of_memory(memory))
        context = functional.scaled_dot_product_attention(
            *parts, mask, _INNER_DROPOUT, is_causal=is_causal and mask is None
        )
        return self.output(context.transpose(1, 2).flatten(2))

    def _split(self, x: Tensor) -> list[Tensor]:
        """Returns the projections that `x` holds, each [batch, heads, length, depth]."""
        return [
            one.transpose(1, 2) for one in x.unflatten(2, (-1, self.heads, self.depth)).unbind(2)
        ]


class Block(nn.Module):
    def __init__(
        self, width: int, filter_width: int, heads: int, dropout: float, is_decoder: bool
    ) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width, 1e-6) for _ in range(2 + is_decoder))
        self.attention = Attention(width, heads)
        self.cross_attention = Attention(width, heads, is_cross=True) if is_decoder else None
        self.feed_forward = nn.Sequential(
            nn.Linear(width, filter_width),
            nn.ReLU(),
            nn.Dropout(_INNER_DROPOUT),
            nn.Linear(filter_width, width),
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, masks: Masks, memory: Tensor | None = None) -> Tensor:
        if self.cross_attention is None:
            x = x + self.dropout(self.attention(self.norms[0](x), masks.encoder))
        else:
            x = x + self.dropout(self.attention(self.norms[0](x), masks.decoder, is_causal=True))
            x = x + self.dropout(self.cross_attention(self.norms[1](x), masks.cross, memory))
        return x + self.dropout(self.feed_forward(self.norms[-1](x)))


class Transformer(nn.Module):
    """Returns the mean loss of one of t2t's batches, which is either packed or free of padding.

    For a `dtype` of 16 bits, call it under autocast. The residual sums then have that type too.
    """

    def __init__(
        self,
        size: int,
        length: int,
        width: int,
        filter_width: int,
        heads: int,
        layers: int,
        dropout: float = 0.1,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.dtype = dtype
        self.table = nn.Parameter(torch.randn(size, width) * width**-0.5)
        self.target_spaces = nn.Parameter(torch.zeros(32, width))
        self.encoder, self.decoder = (
            nn.ModuleList(
                Block(width, filter_width, heads, dropout, is_decoder) for _ in range(layers)
            )
            for is_decoder in (False, True)
        )
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.dropout = nn.Dropout(dropout)
        angles = torch.arange(length)[:, None] * 1e4 ** -torch.linspace(0, 1, width // 2)
        self.register_buffer("timing", torch.cat([angles.sin(), angles.cos()], 1))

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        inputs, targets = batch["inputs"], batch["targets"]
        previous, masks = functional.pad(targets[:, :-1], (1, 0)), Masks()
        if "targets_position" in batch:
            previous = previous * (batch["targets_position"] > 0)
            masks = self._masks(batch["inputs_segmentation"], batch["targets_segmentation"])

        x = self._embed(inputs, batch.get("inputs_position")) + self.target_spaces[0]
        x = self.dropout(x).to(self.dtype)
        for block in self.encoder:
            x = block(x, masks)
        memory = self.encoder_norm(x).to(self.dtype)
        x = self.dropout(self._embed(previous, batch.get("targets_position"))).to(self.dtype)
        for block in self.decoder:
            x = block(x, masks, memory)
        logits = functional.linear(self.decoder_norm(x), self.table).flatten(0, 1)
        return functional.cross_entropy(
            logits.float(), targets.flatten().long(), ignore_index=0, label_smoothing=_SMOOTHING
        )

    def _embed(self, ids: Tensor, positions: Tensor | None) -> Tensor:
        vectors = functional.embedding(ids, self.table) * self.table.shape[1] ** 0.5
        timing = self.timing[: ids.shape[1]] if positions is None else self.timing[positions]
        return vectors * (ids != 0)[..., None] + timing

    def _masks(self, sources: Tensor, targets: Tensor) -> Masks:
        """Takes the numbers of the segments, in which 0 is padding."""

        def mask(queries: Tensor, keys: Tensor, is_causal: bool = False) -> Tensor:
            # Padding sees everything, since a row without any key would give NaN in some kernels.
            allowed = (queries[:, :, None] == keys[:, None]) | (queries[:, :, None] == 0)
            allowed = allowed.tril() if is_causal else allowed
            return torch.where(allowed, 0.0, -torch.inf).to(self.dtype)[:, None]

        return Masks(mask(sources, sources), mask(targets, targets, True), mask(targets, sources))
