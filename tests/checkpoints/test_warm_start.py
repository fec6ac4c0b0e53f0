"""A warm start gives each token and label its own weights, or is refused."""

import itertools
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import t2t
from t2t.bin import datagen, trainer
from t2t.checkpoints import checkpoint, store
from t2t.text.subword_encoder import SubwordTextEncoder

pytestmark = pytest.mark.slow

SMALL = "hidden_size=8,filter_size=8,num_heads=2,num_hidden_layers=1,batch_size=64,pos=timing"
SHARED, SOFTMAX = "inputs/embedding/table", "targets/softmax/table"
LETTERS = [*"\\_u;0123456789abcdefghijklmnopqrstvwxyz"]


def main(command, **flags):
    return command.COMMAND.main([f"--{name}={value}" for name, value in flags.items()])


def translations(folder, subwords=None, text="dog cat", **flags):
    folder.mkdir(exist_ok=True)
    for name, order in {"source": 1, "target": -1}.items():
        (folder / name).write_text("".join(f"{text[::order]} {n}\n" for n in range(40)))
        flags[name] = folder / name
    if subwords:
        entries = ["<pad>_", "<EOS>_", *subwords, *LETTERS]
        flags["vocab_file"] = folder / "vocab"
        flags["vocab_file"].write_text("".join(f"'{entry}'\n" for entry in entries))
    assert main(datagen, problem="parallel_text", data_dir=folder / "data", **flags) == 0
    return folder


def train(folder, hparams="", problem="parallel_text", base=SMALL, **flags):
    settings = dict(pair.split("=") for pair in f"{base},{hparams}".split(",") if pair)
    defaults = {"train_steps": 0, "schedule": "train", "xla_compile": False}
    return main(
        trainer,
        problem=problem,
        data_dir=folder / "data",
        output_dir=folder / "run",
        hparams=",".join(f"{key}={value}" for key, value in settings.items()),
        **defaults | flags,
    )


def saved(folder):
    return store.read(checkpoint.newest(str(folder / "run")), None, with_state=True)


def ids(folder, side="inputs"):
    encoder = t2t.load(folder / "run").experiment.encoders[side]
    return {token: id_ for id_, token in enumerate(encoder.decode_list(range(encoder.vocab_size)))}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = translations(tmp_path_factory.mktemp("old"), ["dog_", "cat_", "hot", "bird_"])
    assert train(folder, train_steps=2) == 0
    return folder


@pytest.mark.parametrize("more", [[], ["owl_"]], ids=["same size", "larger"])
@pytest.mark.parametrize("with_optimizer", [False, True])
def test_rows_follow_their_tokens_and_new_ones_start_from_their_pieces(
    old, tmp_path, more, with_optimizer
):
    translations(tmp_path, ["cat_", "hotdog_", "dog_", "hoté", *more])
    assert train(tmp_path, warm_start_from=old / "run", warm_start_optimizer=with_optimizer) == 0
    before, after = saved(old), saved(tmp_path)
    tables = [(before.weights[SHARED], after.weights[SHARED])]
    if with_optimizer:
        slots = [slot for slot in before.state if slot.endswith(SHARED)]
        assert len(slots) >= 2
        tables += [(before.state[slot], after.state[slot]) for slot in slots]
    for theirs, ours in tables:
        np.testing.assert_array_equal(ours[[1, 2, 4]], theirs[[1, 3, 2]])
        np.testing.assert_allclose(ours[3], theirs[[4, 2]].mean(0), rtol=1e-5)
        escaped = [4, *(6 + LETTERS.index(letter) for letter in "\\233;")]
        np.testing.assert_allclose(ours[5], theirs[escaped].mean(0), rtol=1e-5)
        np.testing.assert_array_equal(ours[-len(LETTERS) :], theirs[-len(LETTERS) :])


def test_separate_vocabularies_take_each_table_from_a_shared_one_and_from_each_other(old, tmp_path):
    first = translations(tmp_path / "first", separate_vocabs=True)
    assert train(first, warm_start_from=old / "run") == 0
    np.testing.assert_array_equal(
        saved(first).weights[SOFTMAX][ids(first, "targets")["g"]],
        saved(old).weights[SHARED][ids(old)["g"]],
    )
    shutil.rmtree(first / "run")
    assert train(first, "optimizer=adafactor", train_steps=2) == 0
    second = translations(tmp_path / "second", text="my dog and a cat", separate_vocabs=True)
    flags = {"warm_start_from": first / "run", "warm_start_optimizer": True}
    assert train(second, "optimizer=adafactor", **flags) == 0
    before, after = saved(first), saved(second)
    for side, name in [("inputs", SHARED), ("targets", SOFTMAX)]:
        theirs, ours = ids(first, side), ids(second, side)
        both = sorted(theirs.keys() & ours.keys())
        rows, old_rows = [ours[one] for one in both], [theirs[one] for one in both]
        assert rows != old_rows
        np.testing.assert_array_equal(after.weights[name][rows], before.weights[name][old_rows])
        slot = f"adafactor/rows/{name}"
        np.testing.assert_array_equal(after.state[slot][rows], before.state[slot][old_rows])


def test_another_kind_of_vocabulary_starts_from_the_pieces_of_its_text(old, tmp_path):
    translations(tmp_path, text="dog cat hotdog", vocab_type="wordpiece")
    assert train(tmp_path, warm_start_from=old / "run") == 0
    theirs, ours, new = saved(old).weights[SHARED], saved(tmp_path).weights[SHARED], ids(tmp_path)
    np.testing.assert_array_equal(ours[[1, new["cat"]]], theirs[[1, 3]])
    np.testing.assert_allclose(ours[new["hotdog"]], theirs[[4, 2]].mean(0), rtol=1e-5)


@pytest.mark.parametrize("model", ["transformer_encoder", "bert"])
def test_class_weights_follow_their_labels(tmp_path, model):
    flags = {"problem": "labeled_text", "generate_data": True, "model": model}
    if model == "bert":
        flags |= {"hparams_set": "bert_tiny_finetune", "vocab_type": "wordpiece", "base": ""}
    for name, labels in {"old": "bcd", "new": "abd"}.items():
        (folder := tmp_path / name).mkdir()
        rows = [f"{name} text {n}\t{labels[n % 3]}\n" for n in range(60)]
        (folder / "table.tsv").write_text("text\tlabel\n" + "".join(rows))
        start = {"warm_start_from": tmp_path / "old/run"} if name == "new" else {"train_steps": 2}
        assert train(folder, source=folder / "table.tsv", **flags, **start) == 0
    before, after = saved(tmp_path / "old").weights, saved(tmp_path / "new").weights
    for name in ("targets/classifier/kernel", "targets/classifier/bias"):
        np.testing.assert_array_equal(after[name][..., [1, 2]], before[name][..., [0, 2]])
    assert before["targets/classifier/bias"].all() and after["targets/classifier/bias"][0] == 0
    table = "embeddings/pieces" if model == "bert" else SHARED
    theirs, ours = ids(tmp_path / "old"), ids(tmp_path / "new")
    np.testing.assert_array_equal(after[table][ours["x"]], before[table][theirs["x"]])


def test_class_weights_of_images_follow_their_labels(tmp_path):
    flags = {"problem": "image_folder", "generate_data": True, "base": "hidden_size=4,batch_size=2"}
    flags |= {"model": "basic_fc_relu", "hparams_set": "basic_fc_small"}
    for name, labels in {"old": "bc", "new": "abc"}.items():
        for label, number in itertools.product(labels, range(10)):
            (folder := tmp_path / name / "images" / label).mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 8), (ord(label), number, 0)).save(folder / f"{number}.png")
        start = {"warm_start_from": tmp_path / "old/run"} if name == "new" else {}
        assert train(tmp_path / name, source=folder.parent, **flags, **start) == 0
    old, new = (
        saved(tmp_path / one).weights["targets/classifier/kernel"] for one in ("old", "new")
    )
    np.testing.assert_array_equal(new[:, 1:], old)


@pytest.mark.parametrize(
    "change",
    [
        "num_heads=4",
        "pos=none",
        "layer_postprocess_sequence=dan",
        "multiply_embedding_mode=none",
        "shared_embedding_and_softmax_weights=True",
    ],
)
def test_hparams_that_change_what_weights_mean_are_refused(old, tmp_path, capsys, change):
    if change.startswith("shared"):
        old = shutil.copytree(old, tmp_path / "old", ignore=shutil.ignore_patterns("run"))
        assert train(old, "shared_embedding_and_softmax_weights=False") == 0
    shutil.copytree(old / "data", tmp_path / "data")
    assert train(tmp_path, change, warm_start_from=old / "run") == 2
    assert f"--hparams={change.partition('=')[0]}=" in capsys.readouterr().err


def test_a_classifier_takes_the_encoder_with_more_layers_and_other_dropout(old, tmp_path):
    rows = "".join(f"dog {n}\t{'ab'[n % 2]}\n" for n in range(40))
    (tmp_path / "table.tsv").write_text("text\tlabel\n" + rows)
    flags = {"problem": "labeled_text", "generate_data": True, "source": tmp_path / "table.tsv"}
    changes = "num_hidden_layers=2,self_attention_type=dot_product,layer_postprocess_sequence=a"
    assert train(tmp_path, changes, warm_start_from=old / "run", **flags) == 0
    before, after = saved(old).weights, saved(tmp_path).weights
    name = "encoder/stack/layer_0/self_attention/attention/query/kernel"
    np.testing.assert_array_equal(after[name], before[name])
    np.testing.assert_array_equal(after[SHARED][ids(tmp_path)["g"]], before[SHARED][ids(old)["g"]])


def test_a_folder_of_tensor2tensor_is_matched_or_refused(shared, tmp_path, capsys):
    trained = shared / "reference/trained"
    [path] = (shared / "reference/data/captions").glob("vocab.*")
    entries = path.read_text("utf-8").split("\n")
    entries[10], entries[20] = entries[20], entries[10]
    (tmp_path / "swapped").write_text("\n".join(entries), "utf-8")
    translations(tmp_path, vocab_file=tmp_path / "swapped")
    flags = {"base": "batch_size=64", "hparams_set": "transformer_tiny"}
    assert json.loads((trained / "hparams.json").read_text())["num_heads"] == 4
    assert train(tmp_path, "num_heads=2", warm_start_from=trained, **flags) == 2

    moved = shutil.copytree(trained, tmp_path / "moved", copy_function=shutil.copyfile)
    assert train(tmp_path, warm_start_from=moved, **flags) == 2
    assert "cannot be found" in capsys.readouterr().err
    assert train(tmp_path, warm_start_from=trained, **flags) == 0
    task = t2t.load(tmp_path / "run").experiment.task
    theirs = store.read(checkpoint.newest(str(trained)), task).weights[SHARED]
    assert len(theirs) == SubwordTextEncoder(path).vocab_size
    np.testing.assert_array_equal(saved(tmp_path).weights[SHARED][[10, 20, 5]], theirs[[20, 10, 5]])
