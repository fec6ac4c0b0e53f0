"""Runs a problem's `generate_data` so that the folder ends up current and whole, or as it was."""

import contextlib
import copy
import itertools
import logging
import os
from collections.abc import Iterable, Sequence

import t2t
from t2t import registry
from t2t.data_generators import inspection, overrides
from t2t.data_generators.engine import session, shard_digests, shard_names, stages, staging, tasks
from t2t.data_generators.engine.manifest import (
    Manifest,
    datagen_settings,
    find_shards,
    source_checksums,
)
from t2t.data_generators.engine.runners import LocalRunner, Runner
from t2t.data_generators.multi_problem import MultiProblem
from t2t.data_generators.problem import Problem
from t2t.data_generators.text_problems import Text2textTmpdir
from t2t.errors import UserError
from t2t.io import files, locks, tfrecord

logger = logging.getLogger(__name__)

_SPLITS = ("train", "dev", "test")


def generate(
    problem: Problem,
    data_dir: str,
    tmp_dir: str,
    task_id: int | Sequence[int] = -1,
    *,
    seed: int = session.DEFAULT_SEED,
    processes: int | None = None,
    runner: Runner | None = None,
) -> None:
    """Generates a problem's data or, given `task_id`, the shards of those tasks alone.

    Data that t2t wrote earlier is replaced. Shards without a manifest are never touched. Jobs
    run in up to `processes` processes, or on `runner`, such as a `BeamRunner`.
    """
    if isinstance(problem, MultiProblem) and "generate_data" not in overrides.own_names(
        type(problem)
    ):
        for one in problem.tasks_to_generate():  # Each has its own shards and manifest.
            overrides.check_datagen(one, data_dir)
            generate(one, data_dir, tmp_dir, task_id, seed=seed, processes=processes, runner=runner)
        return
    data_dir, tmp_dir = files.user_path(data_dir), files.user_path(tmp_dir)
    files.make_dirs(data_dir)
    with contextlib.suppress(UserError):  # A problem that needs the folder will say so.
        files.make_dirs(tmp_dir)
    if runner:  # Its workers have another working folder.
        data_dir, tmp_dir = files.absolute(data_dir), files.absolute(tmp_dir)
    state = session.Session(seed, data_dir=data_dir, runner=runner or LocalRunner(processes))
    chosen = [task_id] if isinstance(task_id, int) else list(task_id)
    if chosen != [-1]:
        tasks.generate(problem, data_dir, tmp_dir, chosen, state)
        return
    with locks.in_turn(data_dir):
        previous = Manifest.read(data_dir, problem.dataset_filename())
        intact, own = staging.own_files(previous, data_dir)
        shards = _all_shards(problem, data_dir)
        if shards and previous and previous.is_from_tasks:
            tasks.check_complete(problem, data_dir, tmp_dir, previous, seed)
        elif others := [path for path in shards if os.path.basename(path) not in own]:
            is_mixed = len(others) < len(shards)
            _keep_foreign_shards(problem, data_dir, tmp_dir, seed, others[0], is_mixed)
        elif previous and _is_current(previous, intact, problem, data_dir, tmp_dir, seed):
            logger.info("The data of %s in %s is up to date.", problem.name, data_dir)
            if previous.version != t2t.__version__ and problem.datagen_options:
                logger.warning(
                    "t2t %s wrote this data, and it is kept for the runs that were trained on it. "
                    "To read your files as this version does, choose a new --data_dir.",
                    previous.version,
                )
            _summarize(problem, data_dir, previous)
        else:
            _replace(problem, data_dir, tmp_dir, previous, own, state)


def _replace(
    problem: Problem,
    data_dir: str,
    tmp_dir: str,
    previous: Manifest | None,
    own: set[str],
    state: session.Session,
) -> None:
    logger.info("Generating %s in %s", problem.name, data_dir)
    dataset = problem.dataset_filename()
    if previous:
        state.held_out = previous.held_out
        # A copy, since a problem keeps the first encoders that it loads.
        state.earlier_dev = inspection.decoded_examples(copy.copy(problem), data_dir, "eval")
    with _staging_dir(problem, data_dir, own, is_shared=state.is_spread) as folder:
        _run(problem, folder, tmp_dir, state)
        paths = {
            name: os.path.join(folder, name) for name in staging.new_entries(folder, data_dir, own)
        }
        if own and not any(map(shard_names.SHARD_NAME.fullmatch, paths)):
            logger.warning("%s wrote no shards, so %s stays as it is.", problem.name, data_dir)
            return
        counts = _count_examples(problem, folder)
        manifest = Manifest(
            written={name: staging.describe(p) for name, p in paths.items() if files.is_file(p)},
            vocabularies=_vocabularies(problem, folder, paths),
            sources=source_checksums(problem, tmp_dir),
            settings=datagen_settings(problem, state.seed),
            examples={split: sum(by_shard.values()) for split, by_shard in counts.items()},
            skipped=state.skipped,
            held_out=state.held_out,
            noise=state.noise,
            **problem.manifest_fields(),
        )
        if manifest.corpus_weights:
            manifest.shard_examples = counts["train"]
        if manifest.examples.get("train") == 0:
            reasons = "".join(f" Skipped, {why}: {n:,}." for why, n in manifest.skipped.items())
            raise UserError(f"{problem.name} gave no training examples.{reasons}")
        if previous and previous.vocabularies:
            _check_new_vocabulary(problem, data_dir, previous, manifest, state.seed)
        staging.commit(folder, data_dir, dataset, manifest, own)
    files.remove(stages.work_dir(data_dir, dataset))
    _summarize(problem, data_dir, manifest)


def _staging_dir(
    problem: Problem, data_dir: str, hidden: set[str], **options: bool
) -> contextlib.AbstractContextManager[str]:
    options["with_surroundings"] = not registry.is_built_in(type(problem))
    return staging.staging_dir(data_dir, problem.dataset_filename(), hidden, **options)


def _run(problem: Problem, folder: str, tmp_dir: str, state: session.Session) -> None:
    with session.started(state), session.seeded(state.seed):
        if problem.multiprocess_generate:
            problem.prepare_to_generate(folder, tmp_dir)
            tasks.run(problem, folder, tmp_dir, range(problem.num_generate_tasks), state)
            return
        # None is what Tensor2Tensor's datagen passes for "no task", so problems test for it.
        problem.generate_data(folder, tmp_dir, None)
    if state.is_spread and not state.has_run_stages:
        logger.warning("%s has no tasks or stages, so it ran here alone.", problem.name)


def _check_new_vocabulary(
    problem: Problem, data_dir: str, old: Manifest, new: Manifest, seed: int
) -> None:
    """Reports a changed vocabulary, and refuses one for which an upgrade may be the only cause."""
    if set(old.vocabularies.values()) == set(new.vocabularies.values()):
        return
    # Images, clips and rollouts have no checksums that would show a change of their source.
    is_unchecked = problem.datagen_options and old.sources is None
    # The default of a flag that is not given may have changed.
    has_new_flags = any(new.settings[name] for name in old.changes(problem, seed))
    is_upgrade = old.version != new.version and registry.is_built_in(type(problem))
    if is_unchecked and is_upgrade and not has_new_flags:
        raise UserError(
            f"t2t {old.version} wrote the data in {data_dir}. This version would give it other "
            "labels or ranges, which the runs that were trained on it cannot use. Choose a new "
            "--data_dir or, to resume such a run, leave out --generate_data."
        )
    logger.info(
        "The vocabulary or the labels have changed, so an earlier run cannot resume on this "
        "data. To keep what it has learned, train into a new --output_dir with "
        "--warm_start_from=OLD_RUN."
    )


def _keep_foreign_shards(
    problem: Problem, data_dir: str, tmp_dir: str, seed: int, shard: str, is_mixed: bool
) -> None:
    """Leaves shards without a manifest as they are. Refuses them if incomplete or out of date."""
    shards = _shards(problem, data_dir)
    is_whole = "train" in shards and not any(map(shard_names.missing_shards, shards.values()))
    stem = problem.dataset_filename() + shard_names.UNSHUFFLED_SUFFIX
    is_interrupted = any(name.startswith(stem) for name in files.sizes(data_dir))
    remedy = "Use another --data_dir, or delete the problem's shards and vocabulary from this one."
    if is_mixed or is_interrupted or not is_whole or problem.datagen_options:
        raise UserError(
            f"No manifest of t2t lists {shard}, so t2t will not replace it or add to it. {remedy}"
        )
    # A published data set does not change, and is not fetched just to be compared.
    reads_tmp_dir = isinstance(problem, Text2textTmpdir)
    if registry.is_built_in(type(problem)) and not reads_tmp_dir:
        logger.info("%s already has shards of %s, which are kept.", data_dir, problem.name)
        return
    try:
        fresh = _fresh_digest(problem, data_dir, tmp_dir, seed)
        if fresh == shard_digests.digest(_all_shards(problem, data_dir)):
            logger.info("The data of %s in %s is up to date.", problem.name, data_dir)
            return
        is_random = fresh != _fresh_digest(problem, data_dir, tmp_dir, seed + 1)
        obstacle = "its examples are random" if is_random else ""
    except Exception as error:  # The source, or a library that reads it, may be on another machine.
        obstacle = f"generating the data failed ({error})"
    if not obstacle:
        raise UserError(
            f"The shards of {problem.name} in {data_dir} do not hold the examples that its source "
            f"gives now. No manifest of t2t lists them, so t2t will not replace them. {remedy}"
        )
    logger.warning(
        "%s already has shards of %s that no manifest of t2t lists, so nothing is generated. They "
        "cannot be checked, since %s. To generate new ones: %s",
        *(data_dir, problem.name, obstacle, remedy),
    )


def _fresh_digest(problem: Problem, data_dir: str, tmp_dir: str, seed: int) -> int:
    """Generates the data aside, with copies of the folder's vocabularies, and returns its hash."""
    hidden = set(map(os.path.basename, _all_shards(problem, data_dir)))
    with _staging_dir(problem, data_dir, hidden, copies=True) as folder:
        _run(problem, folder, tmp_dir, session.Session(seed))
        if not (shards := _all_shards(problem, folder)):
            raise UserError("it wrote no shards")
        return shard_digests.digest(shards)


def _is_current(
    previous: Manifest, intact: set[str], problem: Problem, data_dir: str, tmp_dir: str, seed: int
) -> bool:
    """The version of t2t does not count, since stored runs need the data that they began with."""
    if not previous.complete or intact != set(previous.written):
        return False
    if previous.changes(problem, seed) or not previous.sources:
        return False
    if previous.vocabularies != _vocabularies(problem, data_dir, intact):
        return False
    if (sources := source_checksums(problem, tmp_dir)) is None:
        return False
    # Downloads that were deleted from tmp_dir, all or some of them, have not changed.
    lacks_some = not sources or not all(map(files.exists, problem.source_files(tmp_dir) or ()))
    is_subset = all(source in previous.sources for source in sources)
    return is_subset if lacks_some else sources == previous.sources


def _vocabularies(problem: Problem, folder: str, written: Iterable[str]) -> dict[str, str]:
    names = {name for name in written if name.startswith("vocab")}
    named_after_dataset = files.list_dir(folder, f"vocab.{problem.dataset_filename()}.*")
    names.update(map(os.path.basename, named_after_dataset))
    with contextlib.suppress(AttributeError, NotImplementedError):
        names.add(problem.vocab_filename)  # type: ignore[attr-defined]
    paths = {name: os.path.join(folder, name) for name in names if isinstance(name, str)}
    return {name: files.sha256(path) for name, path in paths.items() if files.is_file(path)}


def _shards(problem: Problem, folder: str) -> dict[str, list[str]]:
    modes = dict(zip(_SPLITS, ("train", "eval", "test"), strict=True))
    found = {split: find_shards(problem.filepattern(folder, mode)) for split, mode in modes.items()}
    return {split: paths for split, paths in found.items() if paths}


def _all_shards(problem: Problem, folder: str) -> list[str]:
    return list(itertools.chain.from_iterable(_shards(problem, folder).values()))


def _count_examples(problem: Problem, folder: str) -> dict[str, dict[str, int]]:
    return {
        split: {os.path.basename(path): tfrecord.count_records(path) for path in paths}
        for split, paths in _shards(problem, folder).items()
    }


def _summarize(problem: Problem, data_dir: str, manifest: Manifest) -> None:
    if not manifest.examples:
        pattern = problem.filepattern(data_dir, "train")
        logger.warning("%s wrote no file that matches %s.", problem.name, pattern)
        return
    counts = (f"{manifest.examples[s]:,} {s}" for s in _SPLITS if s in manifest.examples)
    unit = "packed examples" if problem.packed_length else problem.record_unit
    skipped = "; ".join(f"{count:,} {reason}" for reason, count in manifest.skipped.items())
    logger.info("Kept %s %s in %s. Skipped %s.", ", ".join(counts), unit, data_dir, skipped or 0)
    kept = {kind: n for kind, n in manifest.noise.items() if n and kind not in manifest.skipped}
    if kept:
        found = "; ".join(f"{count:,} {kind}" for kind, count in kept.items())
        logger.info("Among the pairs that were kept are: %s. --clean drops those.", found)
    for split, count in manifest.examples.items():
        if not count:
            logger.warning("The %s split of %s is empty.", split, problem.name)
