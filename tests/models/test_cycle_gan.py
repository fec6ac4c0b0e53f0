"""CycleGAN: each player's gradient, no use of pairs, and none of the original's faults."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import t2t
from t2t import backend, registry, settings
from t2t.bin import datagen, exporter, trainer
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.inference.engine import Request, Search
from t2t.inference.keras_engine import KerasEngine
from t2t.models import family, tf1_names
from t2t.models.cycle_gan import losses as gan_losses
from t2t.models.weights import named_weights
from t2t.training.train_step import reseed
from tests.models.running import loss_and_gradients, training_gradients
from tests.models.tiny import LABELS, TEXT, assert_close, eagerly, padded, train_step

SIZES = {"inputs": 7, "targets": 9}
TASK = Task(dict.fromkeys(SIZES, "symbol"), SIZES)
X = [[2, 3, 4, 5, 6, 1], [3, 3, 1], [6, 2, 4, 1], [5, 1]]
Y = [[8, 1], [7, 2, 2, 3, 1], [4, 4, 5, 1], [6, 8, 3, 2, 7, 5, 4, 1]]
CRITERIA = {
    "least_squares": (lambda s: (s - 0.9) ** 2, lambda s: s**2),
    "cross_entropy": (
        lambda s: -ops.log(ops.sigmoid(s)),
        lambda s: -ops.log(1 - ops.sigmoid(s)),
    ),
}
NO_CYCLES = "cycle_loss_multiplier1=0,cycle_loss_multiplier2=0"


def gan(changes="", task=TASK):
    hparams = settings.build_hparams("cycle_gan_small", "hidden_size=6,num_compress_steps=1")
    hparams = hparams.replace(dropout=0.0, adversarial_loss="least_squares").parse(changes)
    model = registry.model("cycle_gan")(hparams, task)
    random = np.random.default_rng(0)
    for name, weight in named_weights(model).items():
        weight.assign(random.normal(name.endswith("scale"), 0.4, weight.shape))
    return model


def weights_of(model, start=""):
    return [name for name in named_weights(model) if name.startswith(start)]


def gradients_of(model, x=X, y=Y, extra=0):
    batch = {"inputs": padded(x, extra), "targets": padded(y, extra)}
    reseed(model, 1, 0)
    return training_gradients(model, batch)[1]


def always_sample(model, choose):
    model._sample = lambda probs: ops.zeros(probs.shape[:2], "int32") + choose(probs)


def likeliest(probs):
    return ops.argmax(probs, -1)


def probs_of(generator, ids):
    return ops.softmax(generator.logits(generator(generator.embed(ids), ids != 0)))


def discriminator_loss(discriminator, ids, loss):
    scores, counts = discriminator(ids)
    return ops.sum(loss(scores) * counts)


def assert_gradients(found, model, loss, start, tolerance=2e-3):
    _, expected = loss_and_gradients(model, loss)
    for name in weights_of(model, start):
        assert_close(found[name], expected[name], tolerance, name)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_discriminator_learns_its_own_domain_from_its_own_loss_alone(criterion):
    """The original showed Y as real to both."""
    model, (as_real, as_fake) = gan(f"adversarial_loss={criterion}"), CRITERIA[criterion]
    always_sample(model, likeliest)
    found, x, y = gradients_of(model), padded(X)[::2], padded(Y)[1::2]

    def both_losses(discriminator, real, fake):
        of_real = discriminator_loss(discriminator, real, as_real)
        return 2 * (of_real + discriminator_loss(discriminator, fake, as_fake))

    for discriminator, generator, source, real in [
        (model.discriminator_y, model.x_to_y, x, y),
        (model.discriminator_x, model.y_to_x, y, x),
    ]:
        fake = ops.where(source > 1, likeliest(probs_of(generator, source)), source)
        loss = functools.partial(both_losses, discriminator, real, fake)
        assert_gradients(found, model, loss, discriminator.name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("criterion", "shape"),
    [("least_squares", "kernel_height=3"), ("cross_entropy", "kernel_height=1")],
)
def test_over_all_draws_a_generator_gets_the_gradient_of_its_expected_loss(criterion, shape):
    """The original's had the wrong sign."""
    task = Task(TASK.modalities, {"inputs": 7, "targets": 4})
    model = gan(f"adversarial_loss={criterion},{shape},{NO_CYCLES}", task)
    x, y = padded([[2, 5, 3, 1]]), padded([[3, 2, 1]])
    fakes = [padded([[*ids, 1]]) for ids in itertools.product([2, 3], repeat=3)]

    def shares():
        probs = probs_of(model.x_to_y, x)[0, :3]
        return ops.stack([ops.prod(backend.gather_rows(probs, one[0, :3])) for one in fakes])

    def expected_loss():
        as_real = CRITERIA[criterion][0]
        losses = [discriminator_loss(model.discriminator_y, one, as_real) for one in fakes]
        return ops.sum(shares() * ops.stack(losses))

    def adversarial_loss():
        return model._cycle(x, y, model.x_to_y, model.y_to_x, model.discriminator_y)[0]

    mean = dict.fromkeys(weights_of(model), 0)
    for fake, share in zip(fakes, np.asarray(shares()), strict=True):
        always_sample(model, lambda _, fake=fake: fake)
        for name, one in loss_and_gradients(model, adversarial_loss)[1].items():
            mean[name] += share * one
    assert np.abs(mean["x_to_y/projection/kernel"]).max() > 0.01
    assert_gradients(mean, model, expected_loss, "x_to_y", 1e-4)


@pytest.mark.parametrize("shape", ["3,num_compress_steps=2", "1", "5,num_compress_steps=0"])
def test_a_symbol_answers_for_exactly_the_patches_that_read_it(shape):
    discriminator = gan(f"kernel_height={shape},hidden_size=16").discriminator_y
    ids = np.random.default_rng(0).integers(2, 8, 21)
    scores = np.asarray(discriminator(ops.array(ids + np.eye(22, 21, dtype=int), "int32"))[0])
    reads = np.abs(scores[:-1] - scores[-1]).T > 1e-6  # [patches, positions]
    found = gan_losses.sum_over_receptive_fields(
        ops.eye(len(reads)), 21, discriminator.patch_size, discriminator.radius
    )
    np.testing.assert_array_equal(found, reads)


@pytest.mark.parametrize("number", [1, 2])
def test_a_cycle_loss_is_the_distance_after_the_round_trip_and_spares_the_discriminators(number):
    plain, model = gan(NO_CYCLES), gan(f"{NO_CYCLES.replace(f'{number}=0', f'{number}=3')}")
    always_sample(plain, likeliest), always_sample(model, likeliest)
    before, after = gradients_of(plain), gradients_of(model)
    added = {name: after[name] - before[name] for name in after}
    generator, inverse = [model.x_to_y, model.y_to_x][:: 1 if number == 1 else -1]
    ids = padded(X)[::2] if number == 1 else padded(Y)[1::2]

    def loss():
        probs = probs_of(generator, ids)
        hard = ops.one_hot(likeliest(probs), probs.shape[-1])
        symbols = hard + probs - ops.stop_gradient(probs)
        symbols = ops.where(ids[..., None] > 1, symbols, ops.one_hot(ids, probs.shape[-1]))
        back = ops.softmax(inverse.logits(inverse(symbols @ inverse.table.value, ids != 0)))
        distance = ops.sum(ops.abs(back - ops.one_hot(ids, back.shape[-1])), -1)
        return 2 * 3 * ops.sum(ops.where(ids > 1, distance, 0.0))

    assert_gradients(added, model, loss, ("x_to_y", "y_to_x"))
    assert not any(np.any(added[name]) for name in weights_of(model, "judge"))


def test_training_uses_neither_pairs_nor_padding():
    model = gan("entropy_scale=0.1")
    always_sample(model, likeliest)
    expected = gradients_of(model)
    for y, extra in [([Y[2], Y[3], Y[0], Y[1]], 0), ([[2, 1], Y[1], [3, 3, 1], Y[3]], 3)]:
        for name, found in gradients_of(model, X, y, extra).items():
            assert_close(found, expected[name], 2e-3, name)
    filled = gradients_of(model, [*X, [], [], []], [*Y, [], [], []])
    assert_close(filled["judge_of_y/table"], expected["judge_of_y/table"], 2e-3)


@pytest.mark.jax
def test_every_weight_learns_the_output_layer_too():
    """The original stopped the gradient before its output layer."""
    found = gradients_of(gan("dropout=0.1"))
    assert {"x_to_y/projection/kernel", "y_to_x/projection/kernel"} < found.keys()
    assert [name for name, one in found.items() if not 1e-6 < np.abs(one).max() < np.inf] == []


def test_draws_follow_the_probabilities():
    sampled = gan()._sample(np.tile(np.float32([0, 0, 0.7, 0, 0.3]), [100, 50, 1]))
    assert_close(np.bincount(np.ravel(sampled)) / 5000, [0, 0, 0.7, 0, 0.3], 0.02)


def test_the_entropy_bonus_flattens_the_probabilities():
    model, batch = gan("entropy_scale=0.5"), {"inputs": padded(X), "targets": padded(Y)}
    probs = [
        probs_of(generator, ids)[ids > 1][:, 2:]
        for generator, ids in [(model.x_to_y, padded(X)[::2]), (model.y_to_x, padded(Y)[1::2])]
    ]
    expected = sum(np.sum(one * np.log(one)) for one in probs)
    assert_close(model(batch, training=True).losses["entropy"], 2 * 0.5 * expected, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes", "rows"),
    [("cycle_gan_small", "activation_dtype=bfloat16", 4), ("cycle_gan_cipher", "", 1)],
)
def test_an_hparams_set_takes_a_step_with_any_vocabulary(name, changes, rows):
    hparams = settings.build_hparams(name, f"hidden_size=4,{changes}")
    rules.check_hparams(hparams, family.of("cycle_gan"))
    assert hparams.weight_decay < 1e-3  # The original's 3.0 swamped the losses.
    task = Task(TASK.modalities, {"inputs": 1000, "targets": 70})
    model = registry.model("cycle_gan")(hparams, task)
    before = model.x_to_y.table.numpy()[999]
    batch = {"inputs": padded([[999, 4, 1]] * rows), "targets": padded([[69, 1]] * rows)}
    with eagerly():
        report = train_step(model, SIZES, eagerly=True)([batch], 0, 0.1)
    assert np.isfinite(report["loss"]) and report["targets"] == rows
    assert np.abs(model.x_to_y.table.numpy()[999] - before).min() > 0


@pytest.mark.jax
@pytest.mark.slow
@pytest.mark.parametrize("beams", [1, 3])
def test_decoding_gives_the_likeliest_symbol_at_each_position(beams):
    model = gan()
    requests = [Request(ids, [4] * (n == 2), len(ids) + 5) for n, ids in enumerate(X)]
    found = KerasEngine([model]).search(requests, Search(beams))
    for request, [best] in zip(requests, found, strict=True):
        ids = padded([request.inputs])
        expected = [*np.asarray(likeliest(probs_of(model.x_to_y, ids)))[0, :-1], 1]
        assert best.ids == expected[len(request.prefix) :]


def test_evaluation_counts_symbols_of_targets_of_any_length():
    output = gan()({"inputs": padded(X), "targets": padded(Y)})
    assert output.logits.shape == (4, 8, 9) and np.isfinite(output.losses["targets"])
    assert np.asarray(output.weights).sum(1).tolist() == [len(one) - 1 for one in Y]


@pytest.mark.parametrize("task", [TEXT, LABELS])
def test_other_problems_are_refused(task):
    with pytest.raises(UserError, match="turns sequences of symbols"):
        gan(task=task)


def test_the_originals_weights_are_refused():
    old = {"cycle_gan/body/cycle_gan/embed/kernel": np.zeros((66, 8))}
    with pytest.raises(UserError, match="wrong sign"):
        tf1_names.translate(old, TASK, family.of("cycle_gan"))


@pytest.mark.full
def test_it_breaks_a_cipher_without_pairs_and_exports(tmp_path):
    random, key = np.random.default_rng(0), str.maketrans("abcde", "dcaeb")
    words = ["a", "a", "ab", "ab", "abc", "abcd", "abcde"]
    lines = [" ".join("".join(random.choice(words, 15))[:15]) for _ in range(4000)]
    (tmp_path / "source").write_text("\n".join(lines[:2000]).translate(key))
    (tmp_path / "target").write_text("\n".join(lines[2000:]))
    data = ["--problem=parallel_text", f"--data_dir={tmp_path}/data"]
    (tmp_path / "vocab_file").write_text("<pad>\n<EOS>\na\nb\nc\nd\ne\n")
    sides = [f"--{name}={tmp_path / name}" for name in ("source", "target", "vocab_file")]
    assert datagen.COMMAND.main([*data, *sides]) == 0
    run = f"--output_dir={tmp_path}/run"
    flags = "--model=cycle_gan --hparams_set=cycle_gan_cipher --hparams=batch_size=512 "
    flags += "--train_steps=1000 --random_seed=1 --schedule=train"
    assert trainer.COMMAND.main([*data, run, *flags.split()]) == 0

    plain = ["a b c d e", "", "e d c b a a a c e"]
    secret = [one.translate(key) for one in plain]
    assert t2t.load(tmp_path / "run").decode(secret) == plain
    assert exporter.COMMAND.main([run]) == 0
    [version] = (tmp_path / "run/export").iterdir()
    served = tf.saved_model.load(str(version)).signatures["text"](input=tf.constant(secret))
    assert [one.decode() for one in served["outputs"].numpy()] == plain
