"""The base of problems whose inputs are recordings and whose targets are their transcripts."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from t2t import registry
from t2t.data_generators import filterbanks, generator_utils, overrides
from t2t.data_generators.engine import session
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.problem import DatasetSplit, Problem, SpaceID
from t2t.errors import MissingExtraError, UserError
from t2t.hparams import HParams, keys
from t2t.io import audio
from t2t.io.lines import read_lines
from t2t.metrics.corpus import TEXT_METRICS
from t2t.metrics.names import Metrics
from t2t.tensors import Features
from t2t.text.byte_encoder import ByteTextEncoder
from t2t.text.text_encoder import EOS_ID

logger = logging.getLogger(__name__)

SAMPLE_RATE = 16_000
_READING_HOOKS = ("decode_example", "example_reading_spec", "preprocess_example")
_MAX_FAULTS_SHOWN = 10

Records = Iterator[dict[str, Any]]


class Utterance(NamedTuple):
    path: str
    transcript: str
    name: str
    speaker: str = "unknown"


class AudioEncoder:
    """Turns the path of a recording into its samples, for a problem's `generate_data`."""

    def __init__(self, num_reserved_ids: int = 0, sample_rate: int = SAMPLE_RATE) -> None:
        if num_reserved_ids:
            raise UserError("An AudioEncoder has no reserved ids.")
        self.sample_rate = sample_rate

    def encode(self, s: str) -> list[float]:
        return audio.read(s, self.sample_rate).tolist()


class ByteTextEncoderWithEos(ByteTextEncoder):
    def encode(self, s: str | bytes) -> list[int]:
        return [*super().encode(s), EOS_ID]


class SpeechRecognitionProblem(Problem):
    """Stores `waveforms` as floats and `targets` as ids. Filterbanks are computed on reading."""

    default_model = "transformer"
    default_hparams_set = "transformer_speech"
    record_unit = "recordings"
    is_character_level = True
    input_space_id = SpaceID.AUDIO_SPECTRAL
    target_space_id = SpaceID.EN_CHR
    sample_rate = SAMPLE_RATE  # Of the stored waveforms.

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        waveforms = AudioEncoder(sample_rate=self.sample_rate)
        return {"inputs": None, "waveforms": waveforms, "targets": ByteTextEncoderWithEos()}

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        if self.was_reversed or self.was_copy:
            raise UserError(f"{self.name} has no _rev or _copy form: t2t generates no speech.")
        if model_hparams.get("prepend_mode", "none") != "none" or model_hparams.get(
            "split_to_length"
        ):
            raise UserError("prepend_mode and split_to_length are for text, not for speech.")
        rate = model_hparams.get("audio_sample_rate", self.sample_rate)
        by_rate = {"audio_sample_rate": rate, "audio_upper_edge_hertz": min(rate, SAMPLE_RATE) / 2}
        for key, value in (keys.AUDIO | by_rate).items():
            if key not in model_hparams:
                model_hparams.add_hparam(key, value)
        filterbanks.check(model_hparams)
        defaults.modality = {
            "inputs": ModalityType.SPEECH_RECOGNITION,
            "targets": ModalityType.SYMBOL,
        }
        # UTF-8 has no byte above 244, so 256 ids hold the reserved ones too.
        defaults.vocab_size = {"inputs": None, "targets": 256}

    def eval_metrics(self) -> list[str]:
        return [*super().eval_metrics(), Metrics.EDIT_DISTANCE, Metrics.WORD_ERROR_RATE]

    @property
    def decode_hooks(self) -> list[Callable[..., Any]]:
        return [_word_errors_of_file]

    def records(self, utterances: Iterable[Utterance], source: str) -> Records:
        """Yields what datagen stores. It skips and counts what cannot be read or has no text."""
        encoder, faults, stored = self.feature_encoders("")["targets"], 0, 0
        for one in session.without_skipped(
            utterances, lambda one: one.transcript, source, "with an empty transcript"
        ):
            try:
                waveform = audio.read(one.path, self.sample_rate)
            except MissingExtraError:
                raise
            except UserError as error:
                if (faults := faults + 1) <= _MAX_FAULTS_SHOWN:
                    logger.warning("%s It is skipped.", error)
                continue
            ids, stored = encoder.encode(one.transcript), stored + 1
            yield {
                "waveforms": waveform.tolist(),
                "waveform_lens": [len(waveform)],
                "targets": ids if ids[-1:] == [EOS_ID] else [*ids, EOS_ID],
                "raw_transcript": [one.transcript],
                "utt_id": [one.name.encode(errors="backslashreplace")],
                "spk_id": [one.speaker],
            }
        if faults and not stored:
            raise UserError(f"None of the {faults:,} recordings of {source} can be used.")
        session.report_skipped(source, "that are unreadable or too long", faults)

    def write_split(self, records: Records, data_dir: str, split: str, num_shards: int) -> None:
        is_test = split == DatasetSplit.TEST  # It stays in order.
        paths = self.data_filepaths(split, data_dir, num_shards, shuffled=is_test)
        generator_utils.generate_files(records, paths)
        generator_utils.shuffle_dataset(paths)

    # Reading.

    def preprocess_arrays(
        self, waveform: np.ndarray, targets: np.ndarray, mode: str, hparams: HParams, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the inputs and the targets. Decoding cuts neither, so it scores whole ones."""
        if registry.is_built_in(type(self)):  # A user's problem states its rate in the hparam.
            waveform = audio.resample(waveform, self.sample_rate, hparams.audio_sample_rate)
        inputs = filterbanks.model_inputs(waveform, hparams, seed if mode == "train" else None)
        if mode == "infer":
            return inputs, targets
        return (
            inputs[: hparams.get("max_input_seq_length") or None],
            targets[: hparams.get("max_target_seq_length") or None],
        )

    @property
    def has_tensorflow_hooks(self) -> bool:
        return not overrides.own_names(type(self)).isdisjoint(_READING_HOOKS)

    def example_reading_spec(self) -> tuple[dict[str, Any], None]:
        import tensorflow as tf

        types = {"waveforms": tf.float32, "targets": tf.int64}
        return {name: tf.io.VarLenFeature(dtype) for name, dtype in types.items()}, None

    def preprocess_example(self, example: Features, mode: str, hparams: HParams) -> Features:
        """`preprocess_arrays` for tensors, which a user's override and `dataset` have."""
        import tensorflow as tf

        hparams = hparams.replace()
        SpeechRecognitionProblem.hparams(self, HParams(), hparams)

        def on_arrays(waveform: np.ndarray, targets: np.ndarray, seed: int) -> Any:
            return self.preprocess_arrays(waveform, targets, mode, hparams, int(seed))

        rest, seed = dict(example), tf.random.uniform([], 0, tf.int32.max, tf.int32)
        arguments = [rest.pop("waveforms"), example["targets"], seed]
        inputs, targets = tf.numpy_function(on_arrays, arguments, [tf.float32, arguments[1].dtype])
        return rest | {
            "inputs": tf.ensure_shape(inputs, [None, *filterbanks.frame_shape(hparams)]),
            "targets": tf.ensure_shape(targets, [None]),
        }


class BorrowedSplits(SpeechRecognitionProblem):
    """Trains on the shards of one problem, and evaluates on those of another."""

    trains_on: str
    evaluates_on: str
    datagen_options: tuple[str, ...] = ()

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        raise UserError(
            f"{self.name} has no data of its own. Generate {self.trains_on} and "
            f"{self.evaluates_on} in one --data_dir."
        )

    def filepattern(self, data_dir: str, mode: str, shard: int | None = None) -> str:
        return self._lender(mode).filepattern(data_dir, mode, shard)

    def data_files(self, data_dir: str, split: str) -> list[str]:
        return self._lender(split).data_files(data_dir, split)

    def _lender(self, split: str) -> Problem:
        is_training = split == DatasetSplit.TRAIN
        return registry.problem(self.trains_on if is_training else self.evaluates_on)


def _word_errors_of_file(arguments: Any) -> dict[str, float]:
    """Compares the decoded transcripts with --decode_reference, line by line."""
    if not (path := arguments.decode_hparams.decode_reference):
        return {}
    outputs = [found[0].text for found in arguments.predictions]
    references = list(read_lines(path))
    if len(references) < len(outputs) or any(map(str.strip, references[len(outputs) :])):
        raise UserError(
            f"There are {len(outputs)} outputs, and {path} has {len(references)} lines."
        )
    name = Metrics.WORD_ERROR_RATE
    return {name: TEXT_METRICS[name](outputs, references[: len(outputs)])}
