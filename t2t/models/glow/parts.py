"""Builds the layers of `glow` and `next_frame_glow` from hparams."""

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.modalities.initializer import initializer_of
from t2t.models.glow import dynamics
from t2t.models.glow.multiscale import MultiScaleFlow, Shape
from t2t.models.glow.networks import Hidden


def build_flow(
    hparams: HParams, shape: tuple[int, ...], needs_top_prior: bool = True
) -> MultiScaleFlow:
    height, width, channels = shape
    if height % (factor := 2**hparams.n_levels) or width % factor:
        fitting = min((side & -side).bit_length() - 1 for side in (height, width))
        advice = f"Set --hparams=n_levels={fitting}, or use" if fitting else "Use"
        raise UserError(
            f"n_levels={hparams.n_levels} halves the images as often, so {factor} must divide "
            f"their sides, {height} and {width}. {advice} images of another size."
        )
    return MultiScaleFlow(
        (height, width, channels),
        hparams.n_levels,
        hparams.depth,
        Hidden(hparams.coupling_width, hparams.activation == "gatu", hparams.coupling_dropout),
        is_affine=hparams.coupling == "affine",
        learns_top_prior=needs_top_prior and hparams.top_prior == "single_conv",
        name="flow",
    )


def build_dynamics(hparams: HParams, level: int, shape: Shape) -> dynamics.Dynamics:
    setting = dynamics.Setting(
        name=f"dynamics_{level}",
        shape=shape,
        window=hparams.num_cond_latents + hparams.cond_first_frame,
        is_top=level == hparams.n_levels - 1,
        skips=hparams.latent_skip,
        noise=hparams.latent_noise,
    )
    match hparams.latent_dist_encoder:
        case "pointwise":
            of_top = "prev_step" if hparams.learn_top_scale else "normal"
            scale = of_top if setting.is_top else hparams.level_scale
            return dynamics.PointwiseDynamics(
                setting, learns_scale=scale == "prev_step", inherits_scale=scale == "prev_level"
            )
        case "conv_net":
            is_residual = hparams.latent_architecture == "glow_resnet"
            return dynamics.ConvolutionalDynamics(
                setting, _stages(hparams), is_residual=is_residual
            )
        case "conv3d_net":
            is_gated = hparams.latent_activation == "gatu"
            hidden = Hidden(hparams.latent_encoder_width, is_gated, hparams.latent_dropout)
            return dynamics.Convolutional3DDynamics(
                setting, hidden, hparams.latent_encoder_depth, _dilations(hparams, shape[0])
            )
    initializer = initializer_of(hparams)
    return dynamics.RecurrentDynamics(setting, hparams.latent_encoder_width, initializer)


def _stages(hparams: HParams) -> list[Hidden]:
    depth = hparams.latent_encoder_depth
    match hparams.latent_architecture:
        case "glow_resnet":
            return [Hidden(hparams.latent_encoder_width, dropout=hparams.coupling_dropout)] * depth
        case "glow_nn":
            return [Hidden(hparams.latent_pre_output_channels >> n) for n in range(depth)][::-1]
    return []


def _dilations(hparams: HParams, height: int) -> list[int]:
    """The rates count the holes between two taps. A kernel taller than the level is left out."""
    holes = hparams.latent_dilation_rates if hparams.latent_apply_dilations else []
    return [1, *(count + 1 for count in holes if 2 * count + 3 <= height)]
