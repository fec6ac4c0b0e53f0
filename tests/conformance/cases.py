"""For each registered model: a problem, a set, and what shrinks it."""

import dataclasses
import json
import re

import numpy as np

from t2t import settings
from t2t.bin import datagen
from t2t.io import images
from tests.models import images as pictures
from tests.models import shrunk_basic, shrunk_bert, shrunk_epva, shrunk_glow

WORDS = "red green blue dog cat bird runs sits".split()
SIDE = 32


@dataclasses.dataclass(frozen=True)
class Case:
    problem: str
    hparams_set: str
    hparams: str
    vocab_type: str = ""

    @property
    def data_name(self):
        return self.problem.removesuffix("_rev") + f"_{self.vocab_type}" * bool(self.vocab_type)

    def but(self, changes):
        """Returns its hparams for the flag, which takes each key once."""
        pairs = re.findall(r"(\w+)=(\[.*?]|[^,]*)", f"{self.hparams},{changes}")
        return ",".join(f"{key}={value}" for key, value in dict(pairs).items())

    def generate(self, data_dir, scratch):
        problem = self.problem.removesuffix("_rev")
        flags = [f"--problem={problem}", f"--data_dir={data_dir}", *_sources(problem, scratch)]
        flags += [f"--vocab_type={self.vocab_type}"] * bool(self.vocab_type)
        assert datagen.COMMAND.main(flags) == 0


def _of_family(family, problem, name, **more):
    usual, small = settings.build_hparams(name).values(), family.shrunk(name)[1].values()
    changes = {key: value for key, value in small.items() if usual.get(key) != value}
    spelled = [f"{key}={json.dumps(one, separators=',:')}" for key, one in changes.items()]
    return Case(problem, name, ",".join(spelled).replace('"', ""), **more)


_TEXT = "hidden_size=8,filter_size=12,num_heads=2,num_hidden_layers=1,batch_size=64"
_PIXELS = "hidden_size=8,filter_size=8,num_heads=2,num_decoder_layers=2,batch_size=2"
_EXPERTS = "moe_hidden_sizes=6,moe_num_experts=3,block_length=16"

CASES = {
    "transformer": Case("parallel_text", "transformer_tiny", _TEXT),
    "transformer_encoder": Case("labeled_text", "transformer_labels", _TEXT),
    "transformer_revnet": Case("parallel_text", "transformer_revnet_multi30k", _TEXT),
    "bert": _of_family(shrunk_bert, "labeled_text", "bert_tiny", vocab_type="wordpiece"),
    "cycle_gan": Case("parallel_text", "cycle_gan_cipher", "hidden_size=8,batch_size=64"),
    "imagetransformer": Case("image_folder_rev", "imagetransformer_minutes", _PIXELS),
    "imagetransformer_moe": Case(
        "image_folder_rev", "imagetransformer_moe_tiny", f"{_PIXELS},{_EXPERTS}"
    ),
    "glow": _of_family(shrunk_glow, "image_folder_rev", "glow_tiny"),
    "next_frame_glow": _of_family(shrunk_glow, "video_folder", "next_frame_glow_tiny"),
    "next_frame_epva": _of_family(shrunk_epva, "video_folder", "next_frame_epva_tiny"),
    **{
        model: _of_family(shrunk_basic, "video_folder", f"{model}_tiny")
        for model in set(shrunk_basic.SETS.values())
    },
    **{
        model: Case("image_folder", name, f"{small},batch_size=2")
        for model, (name, small) in pictures.TINY.items()
    },
}
# It has no weights of its own. What t2t-distill trains is an ordinary run of its student.
NOT_A_NETWORK = {"distillation"}


def _sources(problem, folder):
    """Writes files for a problem, and returns the flags that name them."""
    random, source = np.random.default_rng(0), folder / "source"
    texts = [" ".join(random.permutation(WORDS)[:3]) for _ in range(60)]
    if problem == "parallel_text":
        source.write_text("".join(f"{text}\t{text[::-1]}\n" for text in texts))
        return [f"--pairs={source.rename(source.with_suffix('.tsv'))}", "--columns=1,2"]
    if problem == "labeled_text":
        source.write_text("text,label\n" + "".join(f"{one},{'dog' in one}\n" for one in texts))
        return [f"--source={source.rename(source.with_suffix('.csv'))}"]
    if problem == "video_folder":
        blocks = random.integers(256, size=(12, 6, 4, 4, 3), dtype="uint8")
        np.savez(source, videos=blocks.repeat(SIDE // 4, 2).repeat(SIDE // 4, 3))
        return [f"--source={source}.npz"]
    for number, pixels in enumerate(random.integers(256, size=(24, 8, 8, 3))):
        images.write_png(source / WORDS[number % 2] / f"{number}.png", pixels)
    return [f"--source={source}"]
