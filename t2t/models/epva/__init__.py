"""EPVA (Wichers et al., 2018), which predicts video far ahead in a learned code."""

from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules
from t2t.models.family import VIDEO


def _check(hparams: HParams) -> None:
    if (depth := hparams.get("pred_depth", 2)) < 2 or depth % 2:
        raise UserError(
            f"The LSTMs come in pairs, so pred_depth must be even and at least 2, not {depth}."
        )
    lists = [key for key in ("enc_filters", "enc_layers") if key in hparams]
    rules.check_lists(hparams, *lists, minimum=1, length=1)
    if lists and len(hparams.get("enc_filters", ())) != len(hparams.get("enc_layers", ())):
        raise UserError("enc_filters and enc_layers must both have one value for each stage.")


FAMILY = VIDEO.but(
    architecture=(
        "enc_filters", "enc_layers", "enc_pred_use_l2norm", "enc_size", "pred_depth", "van_filters",
        "van_last_filters",
    ),
    inert={
        keys.UNREAD: (
            "enc_learning_rate", "lstm_state_noise_stddev", "sequence_length ", "skip_num",
            "van_learning_rate",
        ),
        "Only the next_frame_basic models read it.": (
            "action_injection", "activation_fn", "autoregressive_rnn_lookback",
            "autoregressive_rnn_warmup_steps", "concat_internal_states", "do_autoregressive_rnn",
            "filter_double_steps", "internal_loss", "label_smoothing", "num_compress_steps",
            "num_hidden_layers", "pixel_sampling_temperature", "residual_dropout",
            "scheduled_sampling_decay_steps", "scheduled_sampling_k", "scheduled_sampling_max_prob",
            "scheduled_sampling_mode", "small_mode", "stochastic_model", "tiny_mode",
            "video_modality_loss_cutoff",
        ),
    },
    refused={
        "pred_noise_std": (0, "the adversarial form of EPVA"),
        "reward_prediction": (False, "an EPVA that predicts rewards"),
    },
    bounds={
        rules.at_least(1): ("context_frames", "enc_size", "van_filters", "van_last_filters"),
        rules.NON_NEGATIVE: ("enc_pred_loss_scale", "enc_pred_loss_scale_delay"),
        rules.POSITIVE_FRACTION: ("enc_keep_prob", "van_keep_prob"),
    },
    checks=(_check,),
    tf1_refused={
        ".*timestep/predict/back_connect_init": (
            "This is a next_frame_epva of Tensor2Tensor. It clipped every LSTM cell to zero, so "
            "its predictor never learned, and the frames that it showed were drawn from the true "
            "ones. Train the model again. See docs/models/next-frame.md."
        )
    },
)  # fmt: skip
