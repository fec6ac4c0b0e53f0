"""The hparams sets of `next_frame_glow`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.glow import hparams as glow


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
    return glow.for_cpu_training(next_frame_glow_hparams()).replace(
        coupling="additive",
        depth=2,
        coupling_width=32,
        latent_encoder_depth=1,
        latent_encoder_width=32,
        batch_size=4,
        temperature=0.1,  # A model this small amplifies its own noise.
    )
