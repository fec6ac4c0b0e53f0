import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import t2t
from t2t import registry
from t2t.data_generators.task import Task
from t2t.inference.engine import Request, Search
from t2t.inference.keras_engine import KerasEngine
from t2t.models import parser
from t2t.models.weights import named_weights
from t2t.text.subword_encoder import SubwordTextEncoder
from t2t.text.token_encoder import TokenTextEncoder
from tests.models.test_invariants import packed
from tests.models.tiny import batch_of, padded

WORDS = SubwordTextEncoder.build_from_generator(['ab , c-d " ab . abc , " d'] * 3, 40)
LABELS = TokenTextEncoder(None, vocab_list="S NP /S /NP n v".split())
TINY = "hidden_size=16,filter_size=16,num_heads=2,num_encoder_layers=1"


@pytest.fixture(scope="module")
def model():
    hparams, encoders = (
        registry.hparams("transformer_parser_small"),
        {"inputs": WORDS, "targets": LABELS},
    )
    parser.FAMILY.fit_to_encoders(hparams.parse(TINY), encoders)
    sizes = {side: one.vocab_size for side, one in encoders.items()}
    model = registry.model("transformer_parser")(
        hparams, Task(dict.fromkeys(sizes, "symbol"), sizes)
    )
    model.create_weights()
    for weight in named_weights(model).values():
        weight.assign(np.random.default_rng(0).normal(0, 0.4, weight.shape))
    return model


@settings(max_examples=20)
@given(st.lists(st.text('abcd,."-é', min_size=1, max_size=4), min_size=1, max_size=6))
def test_it_finds_the_words_among_the_subwords(model, words):
    ids = [*WORDS.encode(" ".join(words)), 1]
    ends = np.array(model._encode(model.embed({"inputs": padded([ids])}), False)["end_word"][0])
    assert ends[-2:].tolist() == [len(words), len(words) + 1]


def test_packing_and_a_cache_change_nothing(model):
    pairs = [("ab , d", "S NP n n /NP v /S"), ("abc", "NP n /NP"), ("c-d ab", "S v NP n /NP /S")]
    examples = [
        {"inputs": [*WORDS.encode(a), 1], "targets": [*LABELS.encode(b), 1]} for a, b in pairs
    ]
    batch = batch_of(model.task, examples, extra=2)
    output = model(batch)
    together = model(packed(model.task, [examples[:2], examples[2:]]))
    assert float(together.losses["targets"]) == pytest.approx(float(output.losses["targets"]), 1e-5)

    engine, asked = KerasEngine([model]), [Request(one["inputs"], [], 9) for one in examples]
    found = [best for best, *_ in engine.search(asked, Search(2, alpha=0))]
    uncached = engine.score(asked, [one.ids for one in found])
    assert [one.score for one in found] == pytest.approx(uncached, abs=1e-3)


@pytest.mark.slow
def test_it_learns_a_grammar_and_prints_the_words(tmp_path):
    draw = random.Random(0)

    def phrase():
        adjectives = "(A big) " * draw.randrange(3)
        return f"(NP {adjectives}(N {draw.choice(['dog', 'cat', 'bird'])}))"

    trees = (
        f"( (S {phrase()} (V sees) {phrase() * draw.randrange(2)} (. .)))\n" for _ in range(400)
    )
    (tmp_path / "a.psd").write_text("".join(trees))
    data = {"problem": "parsing_icepahc", "data_dir": tmp_path / "data"}
    t2t.datagen(**data, tmp_dir=tmp_path)
    changes = "batch_size=256,learning_rate_warmup_steps=10,layer_prepostprocess_dropout=0"
    run = tmp_path / "run"
    scores = t2t.train(
        **data,
        output_dir=run,
        hparams=f"{TINY},{changes}",
        train_steps=150,
        xla_compile=False,
        random_seed=1,
    )
    assert scores["bracket_f1"] > 95
    model = t2t.load(run)
    expected = "(S (NP (a big) (n dog)) (v sees) (NP (n cat)) (. .))"
    assert model.decode(["big dog sees cat .", ""]) == [expected, ""]
    assert model.decode(["dog sees ."], flat_trees=True) == ["S NP n /NP v . /S"]
    [flat] = model.decode(["Dog ( x . Cat sees ?" * 3], flat_trees=True, extra_length=0)
    assert sum(one in "anv." for one in flat.split()) == 19 and flat.endswith("/S")
