"""VideoFlow (Kumar et al., 2020): Glow on each frame, with priors from earlier frames."""

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models import glow


def _check_frames(hparams: HParams) -> None:
    if min(hparams.latent_dilation_rates, default=0) < 0:
        raise UserError(
            f"latent_dilation_rates must be 0 or more, not {hparams.latent_dilation_rates}."
        )
    seen = hparams.video_num_input_frames
    minimum = seen + 1 if hparams.gen_mode == "conditional" else 1
    maximum = seen + hparams.video_num_target_frames
    if hparams.num_train_frames != -1 and not minimum <= hparams.num_train_frames <= maximum:
        raise UserError(
            f"With video_num_input_frames={seen} and video_num_target_frames={maximum - seen}, "
            f"num_train_frames must be from {minimum} to {maximum}, or -1 for all, not "
            f"{hparams.num_train_frames}."
        )


def _check_dynamics(hparams: HParams) -> None:
    kind, reach = hparams.latent_dist_encoder, hparams.num_cond_latents
    if hparams.gen_mode != "conditional":
        return
    if kind in ("pointwise", "conv_lstm") and (reach != 1 or hparams.cond_first_frame):
        raise UserError(
            f"latent_dist_encoder={kind} reads one frame at a time. "
            "Set --hparams=num_cond_latents=1,cond_first_frame=False."
        )
    if reach > hparams.video_num_input_frames:
        raise UserError(
            f"num_cond_latents={reach} exceeds "
            f"video_num_input_frames={hparams.video_num_input_frames}."
        )
    doubles = kind == "conv_net" and hparams.latent_architecture == "glow_nn"
    if doubles and hparams.latent_pre_output_channels.bit_length() < hparams.latent_encoder_depth:
        raise UserError(
            "glow_nn doubles its width up to latent_pre_output_channels, which is too small for "
            f"latent_encoder_depth={hparams.latent_encoder_depth}."
        )


FAMILY = glow.FAMILY.but(
    architecture=(
        "cond_first_frame", "gen_mode", "latent_activation", "latent_apply_dilations",
        "latent_architecture", "latent_dilation_rates", "latent_dist_encoder",
        "latent_encoder_depth", "latent_encoder_width", "latent_pre_output_channels", "latent_skip",
        "learn_top_scale", "level_scale", "model_input", "num_cond_latents", "pretrain_steps",
    ),
    adjustable=("initializer", "initializer_gain"),
    inert={keys.UNREAD: ("condition_all_levels",)},
    choices={
        "gen_mode": ("conditional", "unconditional"),
        "latent_activation": ("relu", "gatu"),
        "latent_architecture": ("single_conv", "glow_nn", "glow_resnet"),
        "latent_dist_encoder": ("pointwise", "conv_net", "conv_lstm", "conv3d_net"),
        "level_scale": ("prev_level", "prev_step", "normal"),
    },
    bounds={
        rules.at_least(-1): ("pretrain_steps",),
        rules.at_least(0): ("latent_encoder_depth", "latent_noise"),
        rules.at_least(1): (
            "latent_encoder_width", "latent_pre_output_channels", "num_cond_latents",
        ),
        rules.BELOW_ONE: ("latent_dropout",),
    },
    checks=(_check_frames, _check_dynamics),
    free_in_warm_start=("gen_mode", "pretrain_steps"),
    tf1_hparams={"n_bits_x": 8},
    reverses_image_problems=False,
)  # fmt: skip
