"""Fine-tuning, whole and with LoRA, and what becomes of the run."""

import numpy as np
import pytest

import t2t
from t2t.checkpoints import checkpoint, pretrained, store
from t2t.errors import UserError
from t2t.models import finetuning
from tests.pretrained.tiny import FIXTURES, LANGUAGES

PAIRS = {"The dog runs.": "Der Hund.", "A cat sits.": "Zwei."}
PREFIX = "in German, "
QUICK = {"xla_compile": False, "local_eval_frequency": 0, "random_seed": 1}
LEARNS = "batch_size=128,layer_prepostprocess_dropout=0,learning_rate_constant=0.03"


def weights_of(run):
    return store.read(checkpoint.newest(pretrained.as_run_folder(str(run))), None).weights


def write_pairs(folder, pairs=PAIRS):
    rows = "".join(f"{source}\t{target}\n" for source, target in pairs.items())
    (folder / "pairs.tsv").write_text(rows * 4)
    (folder / "dev.tsv").write_text("A dog sits.\tEin Hund sitzt.\n")
    return {"pairs": folder / "pairs.tsv", "dev_pairs": folder / "dev.tsv", "columns": "1,2"}


def finetune(name, folder, **flags):
    flags = QUICK | write_pairs(folder) | {"warm_start_from": FIXTURES / name} | flags
    folders = {"data_dir": folder / "data", "output_dir": folder / "run"}
    return t2t.train(generate_data=True, problem="parallel_text", **folders, **flags)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    hparams = f"{LEARNS},lora_rank=8,lora_alpha=8"
    finetune("flan_t5", folder, source_prefix=PREFIX, hparams=hparams, train_steps=250)
    return folder / "run"


@pytest.mark.slow
@pytest.mark.jax
def test_lora_learns_and_changes_nothing_but_its_adapters(adapted):
    before, after = weights_of(FIXTURES / "flan_t5"), weights_of(adapted)
    assert finetuning.base_weights(after).keys() == before.keys() < after.keys()
    assert all(np.array_equal(value, after[name]) for name, value in before.items())
    assert t2t.load(adapted).decode(list(PAIRS), beam_size=1) == list(PAIRS.values())


@pytest.mark.slow
def test_merged_adapters_score_as_separate_ones(adapted):
    separate = t2t.evaluate(output_dir=adapted)["loss"]
    model = t2t.load(adapted)
    tokens = len(model.experiment.encoders["targets"].encode("Ein Hund sitzt.")) + 1
    [merged] = model.score(["A dog sits."], ["Ein Hund sitzt."])
    assert -merged / tokens == pytest.approx(separate, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["ctranslate2", "saved_model"])
def test_an_export_has_no_adapters_and_keeps_the_prefix(adapted, tmp_path, format):
    model = t2t.load(t2t.export(output_dir=adapted, export_dir=tmp_path, format=format))
    assert not model.experiment.hparams.lora_rank
    assert model.decode([" ".join(PAIRS)], beam_size=1) == [" ".join(PAIRS.values())]


@pytest.mark.slow
def test_a_run_cannot_change_its_rank_but_can_start_another(adapted, tmp_path):
    with pytest.raises(UserError, match="lora_rank: was 8, now 4"):
        t2t.train(output_dir=adapted, hparams="lora_rank=4", train_steps=251)
    frozen = "freeze=encoder|embedding,learning_rate_constant=0.01"
    finetune("", tmp_path, warm_start_from=adapted, hparams=frozen, train_steps=3, schedule="train")
    before, after = finetuning.merged(weights_of(adapted)), weights_of(tmp_path / "run")
    changed = {name for name in after if not np.array_equal(before[name], after[name])}
    assert changed == {name for name in before if name.startswith(("decoder", "targets/softmax"))}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["marian", "nllb"])
def test_it_learns_the_pairs_in_the_default_number_of_steps(name, tmp_path):
    hparams = ",".join(filter(None, [LEARNS, LANGUAGES.get(name)]))
    assert finetune(name, tmp_path, hparams=hparams, schedule="train")["step"] == 100
    model = t2t.load(tmp_path / "run", engine="ctranslate2")
    assert model.decode(list(PAIRS)) == list(PAIRS.values())


@pytest.mark.slow
def test_gpt2_starts_a_named_language_model_from_its_own_loss(tmp_path):
    for part in ("train", "valid", "test"):
        (tmp_path / f"ptb.{part}.txt").write_text("a cat sits\nthe dog runs in the park\n")
    data = {"problem": "languagemodel_ptb10k", "data_dir": tmp_path / "data"}
    scores = t2t.train(
        **data, **QUICK, generate_data=True, tmp_dir=tmp_path, output_dir=tmp_path / "run",
        warm_start_from=FIXTURES / "gpt2", train_steps=1, hparams="learning_rate_constant=0",
    )  # fmt: skip
    total = sum(t2t.load(FIXTURES / "gpt2").score(["a cat sits", "the dog runs in the park"]))
    assert scores["word_perplexity"] == pytest.approx(np.exp(-total / 11), rel=1e-3)
    untouched = t2t.evaluate(**data, output_dir=FIXTURES / "gpt2")
    assert untouched["loss"] == pytest.approx(scores["loss"], rel=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"vocab_type": "subwords"}, "another vocabulary than the pretrained model"),
        ({"model": "transformer"}, "is a t5, not a transformer"),
        ({"hparams": "num_heads=4"}, "num_heads: was 2, now 4"),
        ({"hparams": "freeze=nowhere"}, "must match a part of the name of a weight"),
        ({"hparams": "freeze=("}, "must be a regular expression"),
        ({"hparams": "freeze=."}, "leaves no weight to train"),
        ({"hparams": "lora_rank=2", "warm_start_from": None}, "adapts a trained model"),
    ],
)
def test_a_mistake_is_refused_before_training(flags, message, tmp_path):
    with pytest.raises(UserError, match=message):
        finetune("t5", tmp_path, train_steps=1, **flags)
    assert not checkpoint.newest(str(tmp_path / "run"))


def test_text_that_the_vocabulary_cannot_spell_is_refused(tmp_path):
    files = write_pairs(tmp_path, {"The dog runs.": "狗在跑。"})
    with pytest.raises(UserError, match="characters in the targets, such as 狗"):
        t2t.datagen(
            problem="parallel_text", data_dir=tmp_path / "data", vocab_file=FIXTURES / "t5", **files
        )


def test_a_pretrained_folder_is_never_trained_into(tmp_path):
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(UserError, match="Give it as --warm_start_from"):
        t2t.train(problem="parallel_text", data_dir=tmp_path, output_dir=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
