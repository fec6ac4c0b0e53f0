"""Walks from one image to another along a straight line in a flow's latents."""

import logging
from typing import Any

import numpy as np
from keras import ops

from t2t import backend
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.decode_hparams import decode_hparams
from t2t.models.model import Model
from t2t.tensors import Tensor

logger = logging.getLogger(__name__)

_STEPS_AT_ONCE = 16


class Interpolator:
    """Takes a model with a `flow` and a `dequantizer`, as Glow has. It treats each image alone."""

    def __init__(self, model: Model) -> None:
        if not (hasattr(model, "flow") and hasattr(model, "dequantizer")):
            raise no_flow(model.name)
        self._flow, self._dequantizer = model.flow, model.dequantizer
        self._run_encode, self._run_decode = self._encode, self._decode
        # A walk takes so few calls that TensorFlow would not earn back the time to trace a graph.
        if backend.HAS_STATIC_SHAPES:
            self._run_encode = backend.function(self._encode, [model])
            self._run_decode = backend.function(self._decode, [model])

    def options(self, overrides: str = "", /, **values: Any) -> HParams:
        """Returns decode hparams that fit the model. By default, all of its levels move."""
        shapes = self._flow.latent_shapes
        levels = list(range(len(shapes)))
        options = decode_hparams(overrides, {"level_interp": levels}, **values)
        if not options.level_interp or not {*options.level_interp} <= {*levels}:
            raise UserError(
                f"level_interp must list some of this model's levels, {levels}, and not "
                f"{options.level_interp}."
            )
        channels = min(shapes[level][2] for level in options.level_interp)
        if options.channel_interp == "ranked" and options.rank_interp > channels:
            raise UserError(
                f"rank_interp={options.rank_interp} exceeds the {channels} channels of level "
                f"{min(options.level_interp)}."
            )
        return options

    def between(self, first: np.ndarray, last: np.ndarray, options: HParams) -> np.ndarray:
        """Returns `num_interp` images, as uint8. What does not move stays as in the first."""
        images = np.stack([first, last])
        ends = self._to_latents(images)
        self._check_return(images, ends)
        changes = [_change(pair, level, options) for level, pair in enumerate(ends)]
        shares = np.linspace(0, 1, options.num_interp, dtype="float32").reshape(-1, 1, 1, 1)
        parts = [
            self._to_images(
                [pair[0] + some * change for pair, change in zip(ends, changes, strict=True)]
            )
            for some in np.split(shares, range(_STEPS_AT_ONCE, len(shares), _STEPS_AT_ONCE))
        ]
        return np.concatenate(parts)

    def _check_return(self, images: np.ndarray, latents: list[np.ndarray]) -> None:
        wanted = np.asarray(self._dequantizer.pixels(self._dequantizer.at(images)))
        if (error := np.abs(self._to_images(latents) - wanted).max()) > 0:
            logger.warning(
                "An image comes back from its latents with errors of up to %d in 255. Affine "
                "coupling can squash what is unlike the training data beyond float32's precision.",
                error,
            )

    def _to_latents(self, images: np.ndarray) -> list[np.ndarray]:
        return backend.to_numpy(self._run_encode(images))

    def _to_images(self, latents: list[np.ndarray]) -> np.ndarray:
        count = len(latents[0])
        if backend.HAS_STATIC_SHAPES:
            latents = [one.take(range(_STEPS_AT_ONCE), axis=0, mode="clip") for one in latents]
        return np.asarray(self._run_decode(latents))[:count].astype("uint8")

    def _encode(self, images: Tensor) -> list[Tensor]:
        """Below the top, latents are relative to their priors, and so follow the levels above."""
        encoding = self._flow.encode(self._dequantizer.at(images))
        *lower, (_, top) = zip(encoding.priors, encoding.latents, strict=True)
        return [*(prior.standardized(one) for prior, one in lower), top]

    def _decode(self, latents: list[Tensor]) -> Tensor:
        *lower, top = map(ops.convert_to_tensor, latents)
        x = self._flow.decode(lambda n, prior: prior.at(lower[n]) if n < len(lower) else top)
        return self._dequantizer.pixels(x)


def no_flow(model_name: str) -> UserError:
    return UserError(f"Only glow and next_frame_glow interpolate. This model is {model_name}.")


def _change(pair: np.ndarray, level: int, options: HParams) -> np.ndarray:
    """How far each of a level's latents moves from the first image to the last."""
    difference = pair[1] - pair[0]
    if level not in options.level_interp:
        return np.zeros_like(difference)
    if options.channel_interp == "all":
        return difference
    ranking = np.argsort(-np.square(difference).sum(axis=(0, 1)), kind="stable")
    return difference * (np.arange(len(ranking)) == ranking[options.rank_interp - 1])
