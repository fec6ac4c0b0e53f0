"""The sets of `next_frame_glow`, and what their keys mean."""

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.models.glow import hparams as glow


def _check_bounds(hparams: HParams) -> None:
    if "gen_mode" not in hparams:
        raise UserError("This model needs one of the hparams sets next_frame_glow_*.")
    glow.check_range(hparams, "latent_encoder_width latent_pre_output_channels num_cond_latents", 1)
    glow.check_range(hparams, "latent_encoder_depth latent_noise", 0)
    glow.check_range(hparams, "latent_dropout", 0, 1)
    glow.check_range(hparams, "pretrain_steps", -1)
    if min(hparams.latent_dilation_rates, default=0) < 0:
        raise UserError(
            f"latent_dilation_rates must be 0 or more, not {hparams.latent_dilation_rates}."
        )
    seen = hparams.video_num_input_frames
    least = seen + 1 if hparams.gen_mode == "conditional" else 1
    most = seen + hparams.video_num_target_frames
    if hparams.num_train_frames != -1 and not least <= hparams.num_train_frames <= most:
        raise UserError(
            f"With video_num_input_frames={seen} and video_num_target_frames={most - seen}, "
            f"num_train_frames must be from {least} to {most}, or -1 for all, not "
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
    reverses_image_problems=False,
    architecture="""cond_first_frame gen_mode latent_activation latent_apply_dilations
        latent_architecture latent_dilation_rates latent_dist_encoder latent_encoder_depth
        latent_encoder_width latent_pre_output_channels latent_skip learn_top_scale level_scale
        model_input num_cond_latents pretrain_steps""",
    adjustable="initializer initializer_gain latent_dropout latent_noise num_train_frames",
    inert={"Tensor2Tensor's version did not read it either.": "condition_all_levels"},
    choices={
        "gen_mode": ("conditional", "unconditional"),
        "latent_activation": ("relu", "gatu"),
        "latent_architecture": ("single_conv", "glow_nn", "glow_resnet"),
        "latent_dist_encoder": ("pointwise", "conv_net", "conv_lstm", "conv3d_net"),
        "level_scale": ("prev_level", "prev_step", "normal"),
    },
    rule=_check_bounds,
    of_original={"n_bits_x": 8},
).but(rule=_check_dynamics)


@registry.register_hparams
def next_frame_glow_hparams() -> HParams:
    return glow.glow_hparams().replace(
        # What is modelled
        gen_mode="conditional",
        model_input=False,
        num_train_frames=-1,
        pretrain_steps=-1,
        # What the dynamics read
        num_cond_latents=1,
        cond_first_frame=False,
        condition_all_levels=True,
        latent_noise=0.0,
        # Their shape
        latent_dist_encoder="conv_net",
        latent_architecture="glow_resnet",
        latent_encoder_depth=2,
        latent_encoder_width=512,
        latent_pre_output_channels=512,
        latent_activation="relu",
        latent_apply_dilations=False,
        latent_dilation_rates=[1, 3],
        latent_dropout=0.0,
        latent_skip=True,
        learn_top_scale=False,
    )


@registry.register_hparams
def frame_glow_hparams() -> HParams:
    return next_frame_glow_hparams().replace(gen_mode="unconditional", num_train_frames=1)


@registry.register_hparams
def next_frame_glow_bair_quant() -> HParams:
    """The paper's, for likelihoods on BAIR."""
    return next_frame_glow_hparams().replace(
        video_num_input_frames=3,
        video_num_target_frames=10,
        num_cond_latents=3,
        num_train_frames=4,
        activation="gatu",
        depth=24,
        latent_activation="gatu",
        latent_apply_dilations=True,
        latent_dist_encoder="conv3d_net",
        latent_encoder_depth=5,
        latent_encoder_width=256,
        batch_size=5,
        init_batch_size=128,
        learning_rate_schedule="constant*linear_warmup",
        learning_rate_warmup_steps=10_000,
    )


@registry.register_hparams
def next_frame_glow_bair_qual() -> HParams:
    """The paper's, for samples on BAIR."""
    return next_frame_glow_bair_quant().replace(
        coupling="additive", coupling_width=392, temperature=0.5
    )


@registry.register_hparams
def next_frame_glow_shapes() -> HParams:
    return next_frame_glow_bair_quant().replace(
        video_num_input_frames=1,
        video_num_target_frames=2,
        num_cond_latents=1,
        num_train_frames=2,
        coupling="additive",
        latent_encoder_depth=10,
        latent_skip=False,
        batch_size=10,
        learning_rate_constant=1e-4,
    )


@registry.register_hparams
def next_frame_glow_tiny() -> HParams:
    """Affine coupling learns to squash a plain background, and then draws little else."""
    return glow.for_minutes(next_frame_glow_hparams()).replace(
        coupling="additive",
        depth=2,
        coupling_width=32,
        latent_encoder_depth=1,
        latent_encoder_width=32,
        batch_size=4,
        temperature=0.1,  # A model this small runs away from its own noise.
    )
