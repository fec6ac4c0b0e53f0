"""The sets of `glow` and `next_frame_glow`, at the smallest size that keeps their mechanisms."""

from t2t import settings

SETS = {
    "frame_glow_hparams": "next_frame_glow",
    "glow_hparams": "glow",
    "glow_tiny": "glow",
    "next_frame_glow_bair_qual": "next_frame_glow",
    "next_frame_glow_bair_quant": "next_frame_glow",
    "next_frame_glow_hparams": "next_frame_glow",
    "next_frame_glow_shapes": "next_frame_glow",
    "next_frame_glow_tiny": "next_frame_glow",
}
_MOST = {
    "batch_size": 2,
    "coupling_width": 4,
    "depth": 1,
    "init_batch_size": 4,
    "latent_encoder_depth": 1,
    "latent_encoder_width": 4,
    "n_levels": 2,
    "video_num_target_frames": 2,
}


def shrunk(set_name):
    hparams = settings.build_hparams(set_name)
    sizes = {key: min(most, hparams.get(key)) for key, most in _MOST.items() if key in hparams}
    return SETS[set_name], hparams.replace(**sizes)
