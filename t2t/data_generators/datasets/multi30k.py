"""Multi30k (Elliott, Frank, Sima'an and Specia, 2016): image captions in English and German."""

import os
from typing import Any

from t2t import registry
from t2t.data_generators import sources, text_files, translate
from t2t.data_generators.text2text import Samples, Text2TextProblem, splits
from t2t.hparams import HParams
from t2t.io import files

BASE_URL = "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/"
CHECKSUMS = {
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
}
_STEMS = {"train": "train", "eval": "val", "test": "test_2016_flickr"}


@registry.register_problem
class TranslateEndeMulti30k(Text2TextProblem):
    """29,000 training pairs with 8k shared subwords. The test split is test_2016_flickr."""

    default_model = "transformer"
    default_hparams_set = "transformer_captions"
    is_generate_per_split = True
    approx_vocab_size = 2**13

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:
        return splits(train=4, eval=1, test=1)

    @property
    def decode_hooks(self) -> list[Any]:
        return [translate.compute_bleu_summaries]

    def hparams(self, defaults: HParams, model_hparams: HParams) -> None:
        super().hparams(defaults, model_hparams)
        defaults.add_hparam("decode_hparams", {"alpha": 1.4})  # At 0.6, outputs are 5% too short.

    def source_files(self, tmp_dir: str) -> list[str]:
        return [_local_path(tmp_dir, name) for name in CHECKSUMS]

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        _fetch(tmp_dir)
        super().generate_data(data_dir, tmp_dir, task_id)

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Samples:
        if not all(map(files.exists, self.source_files(tmp_dir))):
            _fetch(tmp_dir)  # Another problem is borrowing the vocabulary.
        stem = _STEMS[dataset_split]
        english, german = (_local_path(tmp_dir, f"{stem}.{side}.gz") for side in ("en", "de"))
        samples = text_files.text2text_txt_iterator(english, german)
        return text_files.without_empty_sides(samples, english)


def _fetch(tmp_dir: str) -> None:
    for name, checksum in CHECKSUMS.items():
        if _local_path(tmp_dir, name).endswith(".gz"):
            sources.maybe_download(tmp_dir, name, BASE_URL + name, checksum)


def _local_path(tmp_dir: str, name: str) -> str:
    """The gzipped file or, if only that is there, the unpacked one."""
    packed = os.path.join(tmp_dir, name)
    unpacked = packed.removesuffix(".gz")
    return unpacked if files.exists(unpacked) and not files.exists(packed) else packed
