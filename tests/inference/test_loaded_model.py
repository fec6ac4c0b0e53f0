import math
import shutil

import pytest

import t2t
from t2t import registry
from t2t.bin import decoder, trainer
from t2t.data_generators.text_problems import Text2ClassProblem, Text2SelfProblem, VocabType
from t2t.errors import UserError
from t2t.text.byte_encoder import ByteTextEncoder


@pytest.fixture(scope="module")
def model(toy_run):
    return t2t.load(toy_run)


def train(problem, tmp_path, toy, *flags):
    flags = [f"--problem={problem}", f"--data_dir={tmp_path / 'data'}", *flags]
    flags += ["--generate_data", "--hparams_set=transformer_multi30k", f"--tmp_dir={tmp_path}"]
    assert trainer.COMMAND.main(toy.flags(tmp_path / "run", *flags)) == 0
    return tmp_path / "run"


@pytest.mark.parametrize("options", [{}, {"beam_size": 1}, {"temperature": 3.0, "seed": 4}])
def test_a_sentence_does_not_depend_on_its_batch(model, toy, options):
    texts = [*toy.sources[:12], "an unseen line that is far longer than the others"]
    alone = model.decode(texts, batch_size=1, extra_length=10, **options)
    assert alone == model.decode(texts, batch_size=64, extra_length=10, **options)


def test_search_scores_are_the_scores_of_the_targets(model):
    [beams] = model.nbest(["red dog runs"], alpha=0)
    assert beams[0].text == "runs dog red"
    assert len({text for text, _ in beams}) == 4
    assert model.score(["red dog runs"], [beams[0].text]) == pytest.approx(
        [beams[0].score], abs=1e-4
    )


def test_samples_vary_with_the_seed_and_narrow_to_the_likeliest(model, toy):
    texts = ["red dog runs"] * 8
    hot = {"temperature": 5.0, "extra_length": 4}
    assert len(set(model.decode(texts, seed=1, **hot))) > 4
    assert model.decode(texts, seed=1, **hot) != model.decode(texts, seed=2, **hot)
    assert set(model.decode(texts, top_k=1, **hot)) == {"runs dog red"}
    assert set(model.decode(texts, top_p=1e-6, **hot)) == {"runs dog red"}


def test_an_output_at_the_length_limit_is_reported(model, caplog):
    model.decode(["red dog"] * 20, temperature=100.0, extra_length=0, seed=1)
    assert "reached the length limit" in caplog.text


def test_an_ensemble_averages_probabilities(toy_run):
    paths = [toy_run / f"model.ckpt-{step}.safetensors" for step in (200, 600)]
    pair = ["red"], [""]  # A target of one token, the EOS.
    members = [math.exp(t2t.load(path).score(*pair)[0]) for path in paths]
    ensemble = t2t.load(paths)
    assert ensemble.score(*pair) == pytest.approx([math.log(sum(members) / 2)], abs=1e-4)
    assert ensemble.decode(["red dog runs"]) == ["runs dog red"]


def test_a_loaded_model_outlives_its_files(toy_run, tmp_path):
    model = t2t.load(shutil.copytree(toy_run, tmp_path / "run"))
    shutil.rmtree(tmp_path / "run")
    assert model.decode(["red dog"]) == ["dog red"]


def test_misuse_is_named(model):
    assert model.decode([]) == []
    with pytest.raises(UserError, match="list of strings"):
        model.decode("red dog")
    with pytest.raises(UserError, match="beam_size"):
        model.decode(["red dog"], beam=2)
    with pytest.raises(UserError, match="1 inputs and 2 targets"):
        model.score(["red"], ["a", "b"])


@pytest.mark.slow
def test_a_language_model_with_its_own_encoder_continues_prompts(toy, tmp_path):
    class Shouting(ByteTextEncoder):
        def decode(self, ids, strip_extraneous=False):
            return super().decode(ids, strip_extraneous).upper()

    @registry.register_problem
    class Alphabet(Text2SelfProblem):
        vocab_type = VocabType.CHARACTER
        is_generate_per_split = True
        dataset_splits = ({"split": "train", "shards": 1}, {"split": "eval", "shards": 1})

        def feature_encoders(self, data_dir):
            return {"targets": Shouting()}

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return ({"targets": "abcdefg"[start % 5 :]} for start in range(100))

    model = t2t.load(train("alphabet", tmp_path, toy, "--model=transformer", "--train_steps=80"))
    assert model.decode(["ab", "", "cdef"]) == ["CDEFG", "", "G"]
    assert model.decode([""], top_k=2, temperature=0.3, seed=1)[0].endswith("EFG")
    likely, unlikely = model.score(["cdefg", "cdfeg"])
    assert likely > unlikely + 5


def test_a_classifier_names_labels_with_probabilities(toy, tmp_path, capsys):
    @registry.register_problem
    class HasDog(Text2ClassProblem):
        num_classes = 2
        approx_vocab_size = 200
        is_generate_per_split = True
        dataset_splits = ({"split": "train", "shards": 1}, {"split": "eval", "shards": 1})

        def class_labels(self, data_dir):
            return ["no dog", "a dog"]

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return ({"inputs": text, "label": int("dog" in text)} for text in toy.sources[:500])

    run = train("has_dog", tmp_path, toy, "--model=transformer_encoder", "--train_steps=60")
    model = t2t.load(run)
    texts = ["red dog", "red cat sits green"]
    assert model.decode(texts) == ["a dog", "no dog"]
    classes = model.nbest(texts)[0]
    assert sum(probability for _, probability in classes) == pytest.approx(1)
    assert model.nbest(texts[:1])[0][0].score == pytest.approx(classes[0].score, abs=1e-6)
    assert model.score(texts[:1], ["no dog"]) == pytest.approx(
        [math.log(classes[1].score)], abs=1e-3
    )

    (tmp_path / "in").write_text("red dog\n")
    capsys.readouterr()
    assert (
        decoder.COMMAND.main([f"--output_dir={run}", f"--decode_from_file={tmp_path / 'in'}"]) == 0
    )
    assert capsys.readouterr().out == f"a dog\t{classes[0].score:.4f}\n"
