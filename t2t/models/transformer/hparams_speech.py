"""Hparams sets for speech recognition. docs/speech.md gives the units of their lengths."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.transformer.hparams import transformer_base
from t2t.models.transformer.hparams_cpu import transformer_multi30k
from t2t.models.transformer.hparams_tpu import update_hparams_for_tpu

_LENGTHS = {"max_length": 1650 * 80, "max_input_seq_length": 1650, "max_target_seq_length": 350}


@registry.register_hparams
def transformer_speech() -> HParams:
    """t2t's own, which learns a small vocabulary within minutes on a CPU."""
    return transformer_multi30k().replace(
        audio_added_silence=0.4,
        audio_conv_filters=32,
        audio_frequency_mask=0.15,
        audio_num_mel_bins=40,
        audio_time_mask=0.1,
        num_zeropad_frames=0,
        batch_size=16,
        use_fixed_batch_size=True,
        hidden_size=96,
        filter_size=256,
        num_encoder_layers=2,
        num_decoder_layers=1,
        layer_prepostprocess_dropout=0.1,
        learning_rate_constant=0.004,
    )


@registry.register_hparams
def transformer_librispeech_v1() -> HParams:
    return transformer_base().replace(
        **_LENGTHS,
        batch_size=6_000_000,
        filter_size=1024,
        hidden_size=256,
        learning_rate=0.15,
        num_decoder_layers=3,
        num_encoder_layers=5,
        num_heads=4,
    )


@registry.register_hparams
def transformer_librispeech_v2() -> HParams:
    return transformer_base().replace(
        batch_size=16,
        conv_first_kernel=9,
        daisy_chain_variables=False,
        ffn_layer="conv_relu_conv",
        filter_size=1536,
        hidden_size=384,
        layer_prepostprocess_dropout=0.2,
        learning_rate=0.15,
        max_input_seq_length=1550,
        max_length=1_240_000,
        max_target_seq_length=350,
        num_decoder_layers=4,
        num_encoder_layers=6,
        num_heads=2,
        relu_dropout=0.2,
        weight_decay=0,
    )


@registry.register_hparams
def transformer_librispeech() -> HParams:
    return transformer_librispeech_v2()


@registry.register_hparams
def transformer_librispeech_tpu_v1() -> HParams:
    return update_hparams_for_tpu(transformer_librispeech_v1()).replace(**_LENGTHS, batch_size=16)


@registry.register_hparams
def transformer_librispeech_tpu_v2() -> HParams:
    return update_hparams_for_tpu(transformer_librispeech_v2()).replace(**_LENGTHS)


@registry.register_hparams
def transformer_librispeech_tpu() -> HParams:
    return transformer_librispeech_tpu_v2()


@registry.register_hparams
def transformer_common_voice() -> HParams:
    return transformer_librispeech()


@registry.register_hparams
def transformer_common_voice_tpu() -> HParams:
    return transformer_librispeech_tpu().replace(batch_size=8)
