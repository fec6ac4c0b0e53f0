import collections
import dataclasses
import gzip
import math
import os
from unittest import mock

import ctranslate2
import keras
import numpy as np
import pytest

import t2t
from t2t import settings
from t2t.checkpoints import store
from t2t.checkpoints.checkpoint import Snapshot
from t2t.checkpoints.experiment import Experiment
from t2t.compat.usr_dir import import_usr_dir
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.inference import ctranslate2_convert
from t2t.inference.ctranslate2_engine import CTranslate2Engine
from t2t.inference.engine import Request, Search
from t2t.inference.keras_engine import KerasEngine
from t2t.models.weights import named_weights

SIZE = 14
SMALL = "hidden_size=16,filter_size=24,num_heads=2,num_hidden_layers=2"
RELATIVE = "self_attention_type=dot_product_relative,max_relative_position=3,pos=none"
POST_NORM = "layer_preprocess_sequence=none,layer_postprocess_sequence=dan"
UNTIED = "shared_embedding_and_softmax_weights=False"
PAIR, ALONE = {"inputs": SIZE, "targets": SIZE}, {"targets": SIZE}


def describe(overrides="", sizes=PAIR, model="transformer"):
    hparams = settings.build_hparams("transformer_tiny", SMALL).parse(overrides)
    task = Task(dict.fromkeys(sizes, ModalityType.SYMBOL), sizes, target_space_id=3)
    return Experiment("", "none", model, None, hparams, None, task, {})


def randomise(experiment, folder):
    keras.utils.set_random_seed(0)
    model, random = experiment.build_model(), np.random.default_rng(0)
    for weight in named_weights(model).values():
        weight.assign(weight.numpy() + random.normal(0, 0.2, weight.shape))
    values = {name: weight.numpy() for name, weight in named_weights(model).items()}
    return model, store.write(str(folder), Snapshot(1, values))


def engines(folder, overrides="", sizes=PAIR):
    experiment = describe(overrides, sizes)
    model, checkpoint = randomise(experiment, folder)
    converted = ctranslate2_convert.cached(experiment, checkpoint)
    return CTranslate2Engine(converted, "inputs" in sizes, SIZE), KerasEngine([model])


def requests_for(sizes, count=12):
    random = np.random.default_rng(1)

    def ids(length):
        return random.integers(2, SIZE - 3, length).tolist()

    # Inputs and prefixes of several lengths, a prefix with a 0, and many limits.
    return [
        Request(
            [*ids(n + 1), 1] if "inputs" in sizes else [], ids(n % 4) + [0] * (n == 5), 3 + n % 7
        )
        for n in range(count)
    ]


def assert_same(ours, theirs):
    assert [[one.ids for one in found] for found in ours] == [
        [one.ids for one in found] for found in theirs
    ]
    assert [found[0].score for found in ours] == pytest.approx(
        [found[0].score for found in theirs], abs=1e-3
    )


MECHANISMS = [
    ("", PAIR),
    pytest.param("", ALONE, marks=pytest.mark.full),
    (f"{POST_NORM},{UNTIED},pos=emb,max_length=6,norm_epsilon=0.1", PAIR),
    (RELATIVE, PAIR),
    (f"{RELATIVE},{UNTIED}", ALONE),
    ("attention_key_channels=8,attention_value_channels=8", {"inputs": 11, "targets": SIZE}),
    (f"{UNTIED},shared_embedding=True,vocab_divisor=8,num_encoder_layers=1", PAIR),
    ("pos=none,multiply_embedding_mode=none,use_target_space_embedding=False", PAIR),
    pytest.param(
        "ffn_layer=conv_relu_conv,conv_first_kernel=1,hidden_size=15,num_heads=3",
        PAIR,
        marks=pytest.mark.full,
    ),
    pytest.param(
        f"{POST_NORM},pos=emb,max_length=6,norm_epsilon=0.1", ALONE, marks=pytest.mark.full
    ),
]


@pytest.mark.parametrize(("overrides", "sizes"), MECHANISMS)
def test_scores_equal_tensorflows_and_greedy_search_agrees_with_them(tmp_path, overrides, sizes):
    ours, theirs = engines(tmp_path, overrides, sizes)
    requests = requests_for(sizes)
    found = [best for [best] in ours.search(requests, Search())]
    targets = [one.ids for one in found]
    expected = theirs.score(requests, targets)
    assert ours.score(requests, targets) == pytest.approx(expected, abs=1e-3)
    assert [one.score for one in found] == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module", params=[PAIR, ALONE], ids=["translator", "language_model"])
def both(request, tmp_path_factory):
    return *engines(tmp_path_factory.mktemp("run"), UNTIED, request.param), request.param


@pytest.mark.parametrize("search", [Search(), Search(stop_at_eos=False)])
def test_greedy_search_equals_tensorflows(both, search):
    ours, theirs, sizes = both
    requests = requests_for(sizes, 30)
    assert_same(ours.search(requests, search), theirs.search(requests, search))


def test_beams_are_distinct_ranked_and_scored_with_the_length_penalty(both):
    ours, theirs, sizes = both
    requests, search = requests_for(sizes), Search(beam_size=3, alpha=0.8, return_beams=True)
    together = ours.search(requests, search)
    for request, found in zip(requests, together, strict=True):
        assert len({tuple(one.ids) for one in found}) == 3
        assert all(len(one.ids) <= request.limit for one in found)
        totals = theirs.score([request] * 3, [one.ids for one in found])
        penalties = [((5 + len(request.prefix) + len(one.ids)) / 6) ** 0.8 for one in found]
        assert [one.score for one in found] == pytest.approx(np.divide(totals, penalties), abs=1e-3)
        ranks = [(one.ids[-1] == 1, one.score) for one in found]
        assert ranks == sorted(ranks, reverse=True)
    assert_same(together, [ours.search([request], search)[0] for request in requests])


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1.0), (3, 1.0), (0, 0.6), (999, 1.0)])
def test_samples_follow_the_tempered_distribution(both, top_k, top_p):
    ours, theirs, sizes = both
    request = dataclasses.replace(requests_for(sizes)[2], limit=1)
    log_probs = np.array(theirs.score([request] * SIZE, [[id_] for id_ in range(SIZE)]))
    order = np.argsort(-log_probs)[: top_k or None]
    weights = np.exp(log_probs[order] / 2) / np.exp(log_probs[order] / 2).sum()
    weights[np.cumsum(weights) - weights >= top_p] = 0
    expected = dict(zip(order.tolist(), weights / weights.sum(), strict=True))

    # The longer request makes the others pass their limit, and be cut.
    batch = [dataclasses.replace(request, limit=2), *[request] * 3000]
    found = ours.search(batch, Search(temperature=2.0, top_k=top_k, top_p=top_p))
    counts = collections.Counter(id_ for [one] in found[1:] for id_ in one.ids)
    assert counts.total() == 3000
    assert set(counts) <= {id_ for id_, share in expected.items() if share}
    # CTranslate2 takes no seed. The margin is over six standard deviations.
    assert all(abs(counts[id_] / 3000 - share) < 0.06 for id_, share in expected.items())
    [[longer]] = found[:1]
    assert math.isclose(longer.score, theirs.score([request], [longer.ids])[0], abs_tol=1e-3)


def test_an_empty_input_is_scored_and_its_output_is_empty(both):
    ours, theirs, sizes = both
    empty = [Request([1] if "inputs" in sizes else [], [], 5)]
    assert ours.score(empty, [[4, 1]]) == pytest.approx(theirs.score(empty, [[4, 1]]), abs=1e-3)
    if "inputs" in sizes:
        assert ours.search(empty, Search(beam_size=2))[0][0].ids == [1]


def test_long_inputs_are_not_cut_silently(both):
    ours, theirs, sizes = both
    long = [2 + n % 9 for n in range(1100)]
    request = Request([*long, 1], [], 1) if "inputs" in sizes else Request([], long, 1)
    [[found]] = ours.search([request], Search())
    assert found.score == pytest.approx(theirs.score([request], [found.ids])[0], abs=1e-3)
    with pytest.raises(UserError, match="5001 tokens"):
        ours.search([dataclasses.replace(request, prefix=[2] * 5000)], Search())


@pytest.mark.parametrize(
    "overrides",
    [
        "self_attention_type=dot_product_unmasked_relative_v2",
        "pos=timing,self_attention_type=dot_product_relative",
        "norm_type=none",
        "layer_postprocess_sequence=dan",
        "attention_key_channels=8",
        "ffn_layer=conv_relu_conv",
        "proximity_bias=True",
        "unidirectional_encoder=True",
        "prepend_mode=prepend_inputs_full_attention",
    ],
)
def test_what_it_cannot_express_is_refused_by_name(overrides):
    with pytest.raises(UserError, match=overrides.split("=")[0]):
        ctranslate2_convert.check(describe(overrides))


def test_other_models_are_refused():
    with pytest.raises(UserError, match="transformer_encoder"):
        ctranslate2_convert.check(describe(model="transformer_encoder"))


def test_conversion_is_strict_and_cached_by_weights_and_settings(tmp_path):
    _, checkpoint = randomise(describe(), tmp_path)
    for overrides, fault in [
        ("num_hidden_layers=3", "layer_2.* is not in the checkpoint"),
        ("num_hidden_layers=1", "layer_1.* is not in the model"),
        ("filter_size=8", r"is \(16, 24\) in the checkpoint"),
    ]:
        with pytest.raises(UserError, match=fault):
            ctranslate2_convert.cached(describe(overrides), checkpoint)

    folder = ctranslate2_convert.cached(describe(), checkpoint)
    assert not [name for name in os.listdir(os.path.dirname(folder)) if name.startswith(".")]
    assert ctranslate2_convert.cached(describe("batch_size=7"), checkpoint) == folder
    assert ctranslate2_convert.cached(describe("num_heads=4"), checkpoint) != folder
    snapshot = store.read(checkpoint, describe().task)
    snapshot.weights["encoder/target_spaces"] += 1
    assert ctranslate2_convert.cached(describe(), store.write(str(tmp_path), snapshot)) != folder


def test_the_cache_keeps_the_four_models_that_were_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("T2T_CACHE_DIR", str(tmp_path / "cache"))
    _, checkpoint = randomise(describe(), tmp_path)
    folders = []
    for age, length in enumerate([1, 2, 3, 4]):
        folders.append(ctranslate2_convert.cached(describe(f"max_length={length}"), checkpoint))
        os.utime(folders[-1], (age, age))
    for length in (1, 5):
        folders.append(ctranslate2_convert.cached(describe(f"max_length={length}"), checkpoint))
    assert list(map(os.path.isdir, folders)) == [True, False, True, True, True, True]


def test_the_originals_checkpoint_gives_the_originals_translations(shared, forget_usr_dirs):
    reference = shared / "reference"
    import_usr_dir(str(reference / "usr_dir"))
    model = t2t.load(
        reference / "trained", engine="ctranslate2", data_dir=reference / "data/captions"
    )
    packed = (shared / "data/multi30k/test_2016_flickr.en.gz").read_bytes()
    lines = gzip.decompress(packed).decode().splitlines()[:200]
    for name, beam_size, least in [("greedy", 1, 200), ("beam4", 4, 196)]:
        expected = (reference / f"decodes/test_2016_flickr.{name}.de").read_text().splitlines()
        decoded = model.decode(lines, beam_size=beam_size)
        assert sum(map(str.__eq__, decoded, expected)) >= least


@pytest.mark.parametrize("sizes", [PAIR, ALONE])
@pytest.mark.parametrize("fails_at", [None, "loading", "the first product"])
def test_a_gpu_is_used_only_if_it_works(fails_at, sizes, tmp_path, monkeypatch, caplog):
    name = "Translator" if "inputs" in sizes else "Generator"
    real, devices = getattr(ctranslate2, name), []

    def runner(folder, device="cpu", **options):
        devices.append(device)
        if device == "cpu" or not fails_at:
            return real(folder, **options)
        error = RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
        if fails_at == "loading":
            raise error
        return mock.Mock(**{f"{one}_batch.side_effect": error for one in ("translate", "generate")})

    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(ctranslate2, name, runner)
    converted, own = engines(tmp_path, sizes=sizes)
    assert devices == (["cuda", "cpu"] if fails_at else ["cuda"])
    assert converted.is_accelerated == (converted.rows_per_batch > 128) == (not fails_at)
    assert ("libcublas.so.12 is not found" in caplog.text) == bool(fails_at)
    requests = requests_for(sizes, 2)
    np.testing.assert_allclose(
        converted.next_log_probs(requests), own.next_log_probs(requests), atol=1e-3
    )
