"""The sets of EPVA, at the smallest size that keeps their mechanisms."""

from t2t import registry

SETS = dict.fromkeys(["next_frame_epva", "next_frame_epva_tiny"], "next_frame_epva")


def shrunk(set_name):
    hparams = registry.hparams(set_name).replace(
        batch_size=2,
        enc_filters=[4, 4],
        enc_layers=[1, 2],
        enc_size=8,
        hidden_size=4,
        pred_depth=2,
        van_filters=4,
        van_last_filters=8,
        video_num_input_frames=2,
        video_num_target_frames=2,
        context_frames=2,
    )
    return SETS[set_name], hparams
