"""The flags that describe a user's own files, for t2t-datagen and `t2t-trainer --generate_data`."""

import collections
import contextlib
import logging
import os
import re
from typing import Any

from absl import flags

from t2t.bin import flag, repeated_flags, usr_flags
from t2t.errors import UserError
from t2t.io import files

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
    flag.per_corpus(
        "source",
        "For parallel_text: source sentences, one per line, in a file, a pattern or a folder; "
        "repeat it for several corpora. For labeled_text: a table of texts and labels. For "
        "plain_text: a text file or a folder. For image_folder: a folder with a folder of images "
        "per class. For video_folder: a clip, or a folder of clips. For answer_spans: questions in "
        "SQuAD's JSON. For audio_folder: a folder or a table of recordings and transcripts. For "
        "common_voice: a release's archive or folder.",
    ),
    flag.per_corpus(
        "target", "For parallel_text: the translations of each --source, line by line."
    ),
    flag.per_corpus(
        "pairs",
        "For parallel_text: a table, a workbook or a TMX file with both sides, or a pattern or a "
        "folder of them. Repeat it for several corpora.",
    ),
    flag.per_corpus("dev_source", "Like --source, to evaluate on. Without it, a part is held out."),
    flag.per_corpus("dev_target", "The translations of --dev_source."),
    flag.per_corpus("dev_pairs", "Like --pairs, to evaluate on."),
    flag.per_corpus("test_source", "Like --source, for --eval_use_test_set."),
    flag.per_corpus("test_target", "The translations of --test_source."),
    flag.per_corpus("test_pairs", "Like --pairs, for --eval_use_test_set."),
    flag.per_corpus(
        "corpus_weights",
        "The share of the training examples that is drawn from each corpus, such as 1,3. "
        "Default: each pair counts once.",
    ),
    flag.per_corpus(
        "source_prefix",
        "Text to put before each source, such as '<2de> '. Give it once, or once for each corpus.",
    ),
    flag.boolean(
        "clean",
        "For parallel_text: drop duplicates, untranslated copies, absurd length ratios and text in "
        "the wrong language from the training pairs. Without it, they are only counted.",
    ),
    flag.per_corpus(
        "columns",
        "Columns of a table, by name or number from 1: source,target or text,label or, for pairs "
        "of texts, first,second,label. Give it once, or once for each corpus.",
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
        "A vocabulary to use: subwords, a SentencePiece model or a word list. Or that of a "
        "pretrained model: its folder, a run that started from it, or hf://OWNER/NAME.",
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
_CORPUS_FLAGS = {
    f"{split}{name}" for split in ("", "dev_", "test_") for name in ("source", "target", "pairs")
}
_OWN_FILE_PROBLEMS = (
    "parallel_text", "labeled_text", "plain_text", "image_folder", "video_folder", "gym_rollouts",
    "scored_text",
    "audio_folder",
)  # fmt: skip


def set_default_vocabulary(
    values: flags.FlagValues, model: str | None, pretrained: str | None
) -> None:
    """Defaults the vocabulary to that of a pretrained warm start, or for BERT to a new one."""
    from t2t import registry
    from t2t.models import family
    from t2t.text import hub_tokenizers

    problem = registry.problem(values.problem)
    options = problem.datagen_options
    is_chosen = values.vocab_file or values.vocab_type or (values.vocab_size and pretrained)
    if is_chosen or ("source" in options and not (values.source or values.pairs)):
        return
    if pretrained and re.match(r"model\.(ckpt-|safetensors$)", os.path.basename(pretrained)):
        pretrained = os.path.dirname(pretrained) or "."
    needs_wordpiece = family.of(model or problem.default_model).needs_wordpiece
    has_wordpiece = needs_wordpiece and "vocab_file" in options
    if pretrained and (has_wordpiece or hub_tokenizers.locate(pretrained)):
        values["vocab_file"].value = pretrained
    elif needs_wordpiece and "vocab_type" in options:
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
    given = _given(values)
    for name in (given.keys() - problem.datagen_options) & usr_flags.declared(values.t2t_usr_dir):
        del given[name]  # The problem reads a flag of that name itself.
    if "vocab_file" in given and getattr(problem, "takes_pretrained_vocabulary", False):
        problem.pretrained_vocabulary = given.pop("vocab_file")
    for name, value in given.items():
        if name not in problem.datagen_options:
            others = [p for p in _OWN_FILE_PROBLEMS if name in registry.problem(p).datagen_options]
            hint = f" For your own files, use --problem={' or '.join(others)}." if others else ""
            raise UserError(f"{problem.name} does not take --{name}.{hint}")
        if isinstance(value, list) and not problem.takes_several_corpora:
            if len(set(value)) > 1:
                raise repeated_flags.second_input(name, value, problem.name)
            value = value[0]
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


def _given(values: flags.FlagValues) -> dict[str, Any]:
    """Returns the problem's options. A flag that may be repeated has a list only if it is."""
    given = {one.name: values[one.name].value for one in FLAGS if values[one.name].value}
    # By split, the number and the name of each flag that begins a corpus.
    corpora = collections.defaultdict[str, list[tuple[int, str]]](list)
    for name in [one.name for one in FLAGS if one.is_per_corpus and one.name in given]:
        items = given.pop(name)
        items = list(items) if isinstance(items, list | tuple) else [items]
        if name in _CORPUS_FLAGS:
            items = list(filter(None, items))
            split, _, kind = name.rpartition("_")
            if kind != "target":
                corpora[split] += [(getattr(item, "number", 0), kind) for item in items]
            items = list(map(files.user_path, items))
        if any(items := list(map(str, items))):
            given[name] = items if len(items) > 1 else items[0]
    mixed = {
        split: [kind for _, kind in sorted(begun)]
        for split, begun in corpora.items()
        if len({kind for _, kind in begun}) > 1
    }
    return given | ({"corpus_order": mixed} if mixed else {})
