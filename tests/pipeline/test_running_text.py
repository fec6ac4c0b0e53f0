import math
import random

import numpy as np
import pytest

import t2t
from t2t import registry, settings
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.io import example, tfrecord
from t2t.pipeline import chunks
from t2t.pipeline.batches import Shapes, TrainingBatches
from t2t.pipeline.evaluation import EvaluationBatches
from t2t.pipeline.examples import Split
from t2t.text.text_encoder import EOS_ID

PTB = "languagemodel_ptb10k"
# No word occurs twice, so an id tells its place. One line is longer than most windows.
SIZES = [40 if line == 30 else 1 + line % 7 for line in range(60)]
LINES = [" ".join(f"{line}.{word}" for word in range(size)) for line, size in enumerate(SIZES)]


def generate(folder, train, held_out):
    for part, lines in {"train": train, "valid": held_out, "test": held_out}.items():
        (folder / f"ptb.{part}.txt").write_text("\n".join(lines))
    t2t.datagen(problem=PTB, data_dir=folder / "data", tmp_dir=folder)
    return folder / "data"


def open_split(data, name, overrides="", problem=PTB):
    hparams = settings.build_hparams("transformer_ptb", overrides).replace(data_dir=str(data))
    problem = registry.problem(problem)
    return Split(problem, Task.of(problem, hparams), hparams, str(data), name)


def ids_of(split, lines):
    encoder = split.problem.get_feature_encoders()["targets"]
    return [id_ for line in lines for id_ in [*encoder.encode(line), EOS_ID]]


def scored_ids(split, **options):
    batches = list(EvaluationBatches(split, **options))
    ids = np.concatenate([one["targets"][one["targets_scored"]] for one in batches])
    return ids[ids > 0].tolist()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("ptb"), LINES, LINES)


@pytest.mark.parametrize("fixed_shapes", [False, True])
@pytest.mark.parametrize("length", [1, 2, 7, 16, 330, 331, 332, 1000])
def test_evaluation_scores_each_id_once_in_order_after_its_context(data, length, fixed_shapes):
    split = open_split(data, "eval", f"context_length={length},batch_size=48")
    text = ids_of(split, LINES)
    assert len(text) == 331 and scored_ids(split, fixed_shapes=fixed_shapes) == text
    done = 0
    for window in split.examples("eval"):
        ids, context = np.trim_zeros(window["targets"]).tolist(), sum(~window["targets_scored"])
        assert ids == text[done - context :][:length] and context == (length // 2 if done else 0)
        done += len(ids) - context


def test_the_treebank_has_the_counts_of_papers(shared, tmp_path):
    t2t.datagen(problem=PTB, data_dir=tmp_path, tmp_dir=shared / "data/ptb")
    for name, part, count in [("eval", "valid", 73_760), ("test", "test", 82_430)]:
        split = open_split(tmp_path, name)
        text = ids_of(split, (shared / f"data/ptb/ptb.{part}.txt").read_text().splitlines())
        assert len(text) == count and scored_ids(split) == text


def test_training_windows_move_and_start_with_a_line_unless_it_is_too_long(data):
    split = open_split(data, "train", "context_length=16")
    text, long_line = ids_of(split, LINES), ids_of(split, LINES[30:31])
    passes = list(split.examples("train").read(chunks.Chunk(split.paths, passes=100, seed=1)))
    starts, counts = set(), np.zeros(len(text))
    for window in np.concatenate([one["targets"] for one in passes]):
        ids = np.trim_zeros(window).tolist()
        start = text.index(ids[0])
        assert ids == text[start:][:16]
        assert text[start - 1] == EOS_ID or ids[0] in long_line
        starts.add(start)
        counts[start : start + 16] += 1
    assert len(starts) > 60 and counts.min() > 25 and counts.mean() == pytest.approx(100, rel=0.05)


def test_workers_share_a_pass_between_them(data):
    split = open_split(data, "train", "context_length=16")

    def windows(shard):
        (block,) = split.examples("train").read(chunks.Chunk(split.paths, 1, 5, shard))
        return block["targets"].tolist()

    assert sorted(windows((0, 2)) + windows((1, 2))) == sorted(windows((0, 1)))


def test_a_stream_resumes_with_the_same_batches(data, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 8000)
    split = open_split(data, "train", "context_length=16,batch_size=128")

    def take(count, position=None):
        stream = TrainingBatches(split, 3, may_pack=True, shapes=Shapes.FEW).stream(position)
        batches = [one["targets"] for one in stream.take(count)]
        stream.close()
        return batches, stream.position

    (whole, end), (first, position) = take(30), take(11)
    assert end.chunk > position.chunk > 0 and whole[0].shape == (8, 16)
    np.testing.assert_array_equal(first + take(19, position)[0], whole)


def test_data_without_its_order_is_read_by_sentence(tmp_path, caplog):
    data = generate(tmp_path, LINES, LINES)
    (data / f"{PTB}.manifest.json").unlink()
    for path in map(str, data.glob(f"{PTB}-*")):
        stored = [example.parse(one)["targets"] for one in tfrecord.read_records(path)]
        tfrecord.write_records([example.serialize({"targets": one}) for one in stored], path)
    split = open_split(data, "eval")
    assert sorted(len(one["targets"]) - 1 for one in split.examples("eval")) == sorted(SIZES)
    assert "each is read on its own" in caplog.text


@pytest.mark.parametrize("other", ["split_to_length=8", "pack_dataset=True"])
def test_other_ways_to_cut_are_refused(data, other):
    with pytest.raises(UserError, match="context_length=0"):
        open_split(data, "train", other).examples("train")


def test_a_problem_without_line_numbers_is_refused(tmp_path):
    name = "languagemodel_lm1b_characters"
    record = example.serialize({"targets": [5, EOS_ID]})
    tfrecord.write_records([record], str(tmp_path / f"{name}-train-00000-of-00001"))
    with pytest.raises(UserError, match="line_number"):
        open_split(tmp_path, "train", problem=name).examples("train")


@pytest.mark.jax
def test_a_model_learns_from_the_line_before_and_not_from_what_follows(tmp_path):
    def answered(count, rng):
        """Each question has one of eight words, which the next line repeats."""
        words = rng.choices("abcdefgh", k=count)
        return [line for word in words for line in (f"ask {word}", f"say {word}")]

    rng = random.Random(0)
    train, dev = answered(2000, rng), answered(100, rng)
    data, run = generate(tmp_path, train, dev), tmp_path / "run"
    sizes = "num_hidden_layers=1,hidden_size=32,filter_size=32,context_length=16,batch_size=256"
    rates = "learning_rate_warmup_steps=10,optimizer_muon_weight_decay=0.1"
    dropout = "symbol_dropout=0,layer_prepostprocess_dropout=0"
    scores = t2t.train(
        problem=PTB, data_dir=data, output_dir=run, hparams=f"{sizes},{rates},{dropout}",
        train_steps=500, random_seed=1, xla_compile=False,
    )  # fmt: skip
    # The six ids of a pair cost log(8). Without context they cost log(8 * 8 * 2 * 2).
    assert 0.98 < 6 * math.log(scores["perplexity"]) / math.log(8) < 1.25

    # A line on its own starts as a window does, with either first word.
    assert np.exp(t2t.load(run).score(["ask c"])) == pytest.approx([1 / 16], rel=0.5)
