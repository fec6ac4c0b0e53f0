"""The hparams sets of the Universal Transformer. `adaptive_` ones halt each position on its own."""

from t2t import registry
from t2t.hparams import HParams, RangedHParams
from t2t.models.transformer.hparams import transformer_base, transformer_tiny
from t2t.models.transformer.hparams_tpu import update_hparams_for_tpu


def update_hparams_for_universal_transformer(hparams: HParams) -> HParams:
    """Adds the family's keys to a set of the Transformer. Changes `hparams`."""
    changes = {
        "daisy_chain_variables": False,
        # The recurrence
        "recurrence_type": "basic",
        "num_rec_steps": hparams.num_hidden_layers,
        "num_inrecurrence_layers": 1,
        "transformer_ffn_type": "fc",
        "mix_with_transformer": None,
        "num_mixedin_layers": 2,
        # What each step adds to its input
        "pos": None,
        "add_position_timing_signal": True,
        "position_start_index": None,
        "add_step_timing_signal": True,
        "step_timing_signal_type": "learned",
        "add_or_concat_timing_signal": "add",
        "add_sru": False,
        # act
        "act_type": "basic",
        "act_max_steps": 2 * hparams.num_hidden_layers,
        "act_epsilon": 0.01,
        "act_halting_bias_init": 1.0,
        "act_loss_weight": 0.01,
        # highway and skip
        "gate_ffn_layer": "dense",
        "transform_bias_init": -1.0,
        "couple_carry_transform_gates": True,
        # dwa
        "depth_embedding": True,
        "dwa_elements": True,
        # gru and lstm
        "add_ffn_unit_to_the_transition_function": False,
        "lstm_forget_bias": 1.0,
        "use_memory_as_final_state": False,
    }
    for name, value in changes.items():
        setattr(hparams, name, value)
    return hparams


def _for_tpu(hparams: HParams) -> HParams:
    return update_hparams_for_tpu(hparams).replace(add_step_timing_signal=False)


@registry.register_hparams
def universal_transformer_small() -> HParams:
    """One block of `transformer_base`, applied six times."""
    return update_hparams_for_universal_transformer(transformer_base())


@registry.register_hparams
def universal_transformer_base() -> HParams:
    """As many weights as `transformer_base`."""
    return universal_transformer_small().replace(
        filter_size=4096, hidden_size=1024, layer_prepostprocess_dropout=0.3, num_heads=16
    )


@registry.register_hparams
def universal_transformer_big() -> HParams:
    return universal_transformer_base().replace(filter_size=8192, hidden_size=2048)


@registry.register_hparams
def universal_transformer_tiny() -> HParams:
    return update_hparams_for_universal_transformer(transformer_tiny()).replace(num_rec_steps=8)


@registry.register_hparams
def universal_transformer_teeny() -> HParams:
    return universal_transformer_small().replace(
        filter_size=128, hidden_size=128, num_heads=2, num_rec_steps=10
    )


@registry.register_hparams
def universal_transformer_tall() -> HParams:
    return universal_transformer_small().replace(num_rec_steps=16)


@registry.register_hparams
def universal_transformer_base_tpu() -> HParams:
    return _for_tpu(universal_transformer_base())


@registry.register_hparams
def universal_transformer_base_fp16() -> HParams:
    return universal_transformer_small().replace(activation_dtype="float16")


@registry.register_hparams
def universal_transformer_small_dropconnect() -> HParams:
    """Only `recurrence_type=highway` and `skip` have the gates that this changes."""
    return universal_transformer_small().replace(
        dropconnect_dropout=0.5, gate_ffn_layer="dense_dropconnect"
    )


@registry.register_hparams
def universal_transformer_skip_base() -> HParams:
    return universal_transformer_base().replace(recurrence_type="skip")


@registry.register_hparams
def universal_transformer_highway_base() -> HParams:
    return universal_transformer_base().replace(recurrence_type="highway")


@registry.register_hparams
def universal_transformer_dwa_base() -> HParams:
    return universal_transformer_base().replace(recurrence_type="dwa")


@registry.register_hparams
def universal_transformer_gru_base() -> HParams:
    return universal_transformer_base().replace(add_step_timing_signal=False, recurrence_type="gru")


@registry.register_hparams
def universal_transformer_lstm_base() -> HParams:
    return universal_transformer_base().replace(
        add_step_timing_signal=False, recurrence_type="lstm"
    )


@registry.register_hparams
def universal_transformer_lstm_tall() -> HParams:
    return universal_transformer_tall().replace(
        add_step_timing_signal=False, recurrence_type="lstm"
    )


@registry.register_hparams
def universal_transformer_position_random_timing_tiny() -> HParams:
    return universal_transformer_tiny().replace(position_start_index="random")


@registry.register_hparams
def universal_transformer_position_step_timing_tiny() -> HParams:
    return universal_transformer_tiny().replace(position_start_index="step")


@registry.register_hparams
def universal_transformer_step_sinusoid_timing_tiny() -> HParams:
    return universal_transformer_tiny().replace(step_timing_signal_type="sinusoid")


@registry.register_hparams
def universal_transformer_mix_before_ut_base() -> HParams:
    return universal_transformer_base().replace(mix_with_transformer="before_ut")


@registry.register_hparams
def universal_transformer_mix_after_ut_base() -> HParams:
    return universal_transformer_base().replace(mix_with_transformer="after_ut")


@registry.register_hparams
def universal_transformer_sepconv_tiny() -> HParams:
    return universal_transformer_tiny().replace(transformer_ffn_type="sepconv")


@registry.register_hparams
def universal_transformer_sepconv_base() -> HParams:
    return universal_transformer_base().replace(transformer_ffn_type="sepconv")


@registry.register_hparams
def universal_transformer_sepconv_big() -> HParams:
    return universal_transformer_big().replace(transformer_ffn_type="sepconv")


@registry.register_hparams
def adaptive_universal_transformer_tiny() -> HParams:
    return universal_transformer_tiny().replace(recurrence_type="act")


@registry.register_hparams
def adaptive_universal_transformer_small() -> HParams:
    return universal_transformer_small().replace(recurrence_type="act")


@registry.register_hparams
def adaptive_universal_transformer_base() -> HParams:
    return universal_transformer_base().replace(recurrence_type="act")


@registry.register_hparams
def adaptive_universal_transformer_base_tpu() -> HParams:
    return universal_transformer_base_tpu().replace(recurrence_type="act")


@registry.register_hparams
def adaptive_universal_transformer_sepconv_tiny() -> HParams:
    return universal_transformer_sepconv_tiny().replace(recurrence_type="act")


@registry.register_hparams
def adaptive_universal_transformer_position_random_timing_tiny() -> HParams:
    return universal_transformer_position_random_timing_tiny().replace(recurrence_type="act")


@registry.register_hparams
def adaptive_universal_transformer_mix_before_ut_base() -> HParams:
    return universal_transformer_mix_before_ut_base().replace(recurrence_type="act")


@registry.register_hparams
def adaptive_universal_transformer_mix_after_ut_base() -> HParams:
    return universal_transformer_mix_after_ut_base().replace(recurrence_type="act")


@registry.register_hparams
def adaptive_universal_transformer_concat_tiny() -> HParams:
    return adaptive_universal_transformer_tiny().replace(add_or_concat_timing_signal="concat")


@registry.register_hparams
def adaptive_universal_transformer_with_sru_base() -> HParams:
    return adaptive_universal_transformer_base().replace(add_sru=True)


@registry.register_hparams
def adaptive_universal_transformer_global_base() -> HParams:
    return adaptive_universal_transformer_base().replace(act_type="global")


@registry.register_hparams
def adaptive_universal_transformer_global_base_tpu() -> HParams:
    return _for_tpu(adaptive_universal_transformer_global_base())


@registry.register_hparams
def adaptive_universal_transformer_multilayer_tpu() -> HParams:
    return adaptive_universal_transformer_base_tpu().replace(
        mix_with_transformer="before_ut,after_ut",
        num_inrecurrence_layers=2,
        num_mixedin_layers=1,
        transformer_ffn_type="sepconv",
    )


@registry.register_hparams
def adaptive_universal_transformer_multilayer_hard() -> HParams:
    return adaptive_universal_transformer_multilayer_tpu().replace(
        add_step_timing_signal=True,
        batch_size=256,
        hard_attention_k=8,
        max_relative_position=256,
        self_attention_type="dot_product_relative_v2",
    )


@registry.register_hparams
def adaptive_universal_transformer_tall() -> HParams:
    return adaptive_universal_transformer_small().replace(
        act_max_steps=24, batch_size=1024, num_hidden_layers=16
    )


@registry.register_hparams
def adaptive_universal_transformer_tall_actlossw0() -> HParams:
    return adaptive_universal_transformer_tall().replace(act_loss_weight=0.0)


@registry.register_hparams
def adaptive_universal_transformer_tall_actlossw001() -> HParams:
    return adaptive_universal_transformer_tall().replace(act_loss_weight=0.001)


@registry.register_hparams
def adaptive_universal_transformer_base_dropout03() -> HParams:
    return adaptive_universal_transformer_base().replace(attention_dropout=0.3, relu_dropout=0.3)


@registry.register_hparams
def adaptive_universal_transformer_base_dropout05() -> HParams:
    return adaptive_universal_transformer_base().replace(
        attention_dropout=0.5, layer_prepostprocess_dropout=0.5, relu_dropout=0.5
    )


def _set_shared_ranges(space: RangedHParams) -> None:
    space.set_discrete("filter_size", [2048, 4096, 8192])
    space.set_discrete("hidden_size", [1024, 2048, 4096])
    space.set_float("learning_rate", 0.3, 3.0, space.LOG_SCALE)
    space.set_discrete("num_heads", [8, 16, 32])
    space.set_categorical("transformer_ffn_type", ["sepconv", "fc"])
    space.set_float("weight_decay", 0.0, 2.0)


@registry.register_ranged_hparams
def universal_transformer_base_range(space: RangedHParams) -> None:
    _set_shared_ranges(space)
    space.set_discrete("num_rec_steps", [6, 8, 10])


@registry.register_ranged_hparams
def adaptive_universal_transformer_base_range(space: RangedHParams) -> None:
    _set_shared_ranges(space)
    space.set_float("act_loss_weight", 0.0, 0.5)
    space.set_discrete("act_max_steps", [8, 16, 32])
