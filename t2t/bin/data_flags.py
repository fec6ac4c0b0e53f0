"""The flags that describe a user's own files, for t2t-datagen and `t2t-trainer --generate_data`."""

import contextlib
import logging
import os
import re
from typing import Any

from absl import flags

from t2t.bin import flag
from t2t.errors import UserError

logger = logging.getLogger(__name__)

DOWNLOAD_FLAGS = [
    flag.path(
        "tmp_dir",
        "The folder of raw files and downloads. Default: datagen in your cache, ~/.cache/t2t.",
    ),
    flag.boolean("allow_checksum_mismatch", "Use downloads that differ from the published files."),
]

GYM_FLAGS = [
    flag.string("env", "For gym_rollouts: a Gymnasium id, such as CartPole-v1 or ALE/Pong-v5."),
    flag.string("env_kwargs", 'For rollouts: its arguments as JSON, {"is_slippery": false}.'),
    flag.integer("env_frames", "For rollouts: how many frames. Default: 10,000.", minimum=1),
    flag.string("reward_range", "For rollouts: clip and round rewards to a range, such as -1,1."),
]

FLAGS = [
    flag.path(
        "source",
        "For parallel_text: source sentences, one per line. For labeled_text: a table of texts and "
        "labels. For plain_text: a text file or a folder. For image_folder: a folder with a "
        "folder of images per class. For video_folder: a clip, or a folder of clips. For "
        "answer_spans: questions in SQuAD's JSON.",
    ),
    flag.path("target", "For parallel_text: the translations of --source, line by line."),
    flag.path("pairs", "For parallel_text: a table, a workbook or a TMX file with both sides."),
    flag.path("dev_source", "Like --source, to evaluate on. Without it, a part is held out."),
    flag.path("dev_target", "The translations of --dev_source."),
    flag.path("dev_pairs", "Like --pairs, to evaluate on."),
    flag.string(
        "columns",
        "Columns of a table, by name or number from 1: source,target or text,label or, for pairs "
        "of texts, first,second,label.",
    ),
    flag.string("encoding", "The encoding of those files, such as latin-1. Default: UTF-8."),
    flag.choice(
        "vocab_type",
        "The vocabulary to learn from your files. Default: subwords.",
        ["subwords", "sentencepiece", "characters", "wordpiece"],
    ),
    flag.integer("vocab_size", "About how many ids it has. Default: by the data.", minimum=1),
    flag.path_or_hub(
        "vocab_file",
        "A vocabulary to use: subwords, a SentencePiece model or a word list. For WordPiece, also "
        "the folder of a run or of a pretrained model, or hf://OWNER/NAME.",
    ),
    flag.boolean("separate_vocabs", "For parallel_text: a vocabulary for each side."),
    flag.path("target_vocab_file", "For parallel_text: like --vocab_file, for the targets alone."),
    flag.integer(
        "image_size",
        "For image_folder, video_folder and rollouts: store squares of this many pixels. Default: "
        "by the data.",
        minimum=1,
    ),
    flag.string("frame_size", "For video_folder: store frames of HEIGHTxWIDTH pixels, as 48x64."),
    flag.integer("frame_step", "For video_folder: keep every nth frame.", minimum=1),
    *GYM_FLAGS,
    flag.path(
        "crawl",
        "For wikisum: a WARC or WET file, a folder or a pattern. --source is the MediaWiki dump.",
    ),
    flag.boolean("fetch_references", "For wikisum_web: fetch the cited pages that --crawl lacks."),
    flag.boolean("allow_private_addresses", "Fetch from this machine and its local network too."),
    flag.number(
        "seconds_between_requests", "The pause after fetching from a host. Default: 1.", None, 0.001
    ),
]
_OWN_FILE_PROBLEMS = (
    "parallel_text", "labeled_text", "plain_text", "image_folder", "video_folder", "gym_rollouts",
)  # fmt: skip


def set_default_vocabulary(
    values: flags.FlagValues, model: str | None, pretrained: str | None
) -> None:
    """Defaults a WordPiece model's vocabulary to that of its warm start, or else to a new one."""
    from t2t import registry
    from t2t.models import family

    problem = registry.problem(values.problem)
    options = problem.datagen_options
    is_chosen = values.vocab_file or values.vocab_type or (values.vocab_size and pretrained)
    keeps_data = "source" in options and not values.source
    if is_chosen or keeps_data or not family.of(model or problem.default_model).needs_wordpiece:
        return
    if pretrained and "vocab_file" in options:
        is_weights = re.match(r"model\.(ckpt-|safetensors$)", os.path.basename(pretrained))
        values["vocab_file"].value = (
            (os.path.dirname(pretrained) or ".") if is_weights else pretrained
        )
    elif "vocab_type" in options:
        values["vocab_type"].value = "wordpiece"


def generate_from_flags(
    values: flags.FlagValues, problem_name: str | None = None, **options: Any
) -> None:
    """Generates the data of --problem, from --tmp_dir and `FLAGS`, into --data_dir.

    `options` go to `generation.generate`.
    """
    from t2t import registry
    from t2t.data_generators import generation, overrides, sources
    from t2t.data_generators.engine.manifest import Manifest
    from t2t.io import download

    problem = registry.problem(
        registry.parse_problem_name(problem_name or values.problem).base_name
    )
    given = {one.name: values[one.name].value for one in FLAGS if values[one.name].value}
    for name, value in given.items():
        if name not in problem.datagen_options:
            others = [p for p in _OWN_FILE_PROBLEMS if name in registry.problem(p).datagen_options]
            hint = f" For your own files, use --problem={' or '.join(others)}." if others else ""
            raise UserError(f"{problem.name} does not take --{name}.{hint}")
        setattr(problem, name, value)
    if problem.datagen_options and not given:
        manifest = Manifest.read(values.data_dir, problem.dataset_filename())
        if manifest and not manifest.fault(values.data_dir):
            logger.info("No files are named, so the data in %s is kept.", values.data_dir)
            return
    overrides.check_datagen(problem, values.data_dir)
    tmp_dir = values.tmp_dir or sources.default_tmp_dir()
    is_allowed = getattr(values, "allow_checksum_mismatch", False)
    with download.allowing_checksum_mismatch() if is_allowed else contextlib.nullcontext():
        generation.generate(problem, values.data_dir, tmp_dir, **options)
