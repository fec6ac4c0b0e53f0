import numpy as np
import pytest
import tensorflow as tf

from t2t import registry
from t2t.errors import UserError
from t2t.models.distillation import Distillation
from t2t.models.weights import named_weights
from tests.models.tiny import LABELS, PAIRS, TEXT, assert_close, padded, tiny_model

SEQUENCES = {"inputs": padded([[3, 4, 1], [5, 1]]), "targets": padded([[7, 1], [8, 9, 2, 1]])}
CASES = {
    "translation": (PAIRS, "transformer", SEQUENCES),
    "language model": (TEXT, "transformer", {"targets": SEQUENCES["targets"]}),
    "classifier": (LABELS, "transformer_encoder", SEQUENCES | {"targets": padded([[0], [2]])}),
}
DROPOUT = "layer_prepostprocess_dropout=0.5,attention_dropout=0.5,symbol_dropout=0.5"


def pair(task, name, teacher_changes="", student_changes="", balance=0.3):
    kind = registry.model(name)
    teacher = tiny_model(task, f"hidden_size=12,{teacher_changes}", kind)
    student = tiny_model(task, student_changes, Distillation.of(kind))
    student.hparams.task_balance, student.hparams.distill_temperature = balance, 2.0
    student.learn_from(teacher)
    return teacher, student, tiny_model(task, student_changes, kind)


def softmax(logits):
    odds = np.exp(np.asarray(logits, "float64"))
    return odds / odds.sum(-1, keepdims=True)


@pytest.mark.parametrize("case", CASES)
def test_the_loss_is_hintons_and_the_teacher_has_no_dropout(case):
    task, name, batch = CASES[case]
    teacher, student, alone = pair(task, name, DROPOUT)
    plain = alone(batch, training=True)
    soft = -(softmax(teacher(batch).logits / 2) * np.log(softmax(plain.logits / 2))).sum(-1)
    expected = 0.3 * plain.losses["targets"] + 0.7 * 2**2 * (soft * plain.weights).numpy().sum()
    assert_close(sum(student(batch, training=True).losses.values()), expected)
    assert student(batch).losses == alone(batch).losses


def test_a_student_has_its_own_weights_alone_and_only_they_get_gradients():
    teacher, student, alone = pair(PAIRS, "transformer", balance=0.0)
    assert list(named_weights(student)) == list(named_weights(alone))
    assert (len(student.variables), student.name) == (len(alone.variables), alone.name)
    with tf.GradientTape() as tape:
        loss = sum(student(SEQUENCES, training=True).losses.values())
    own, theirs = tape.gradient(loss, [student.trainable_weights, teacher.trainable_weights])
    assert all(tf.norm(tf.convert_to_tensor(one)) > 0 for one in own)
    assert all(one is None for one in theirs)


@pytest.mark.parametrize("divisors", [(4, 1), (1, 4)])
def test_ids_that_only_round_up_a_vocabulary_get_no_probability(divisors):
    changes = (f"vocab_divisor={divisor}" for divisor in divisors)
    teacher, student, _ = pair(PAIRS, "transformer", *changes, balance=0.0)
    output = student(SEQUENCES, training=True)
    taught = softmax(teacher(SEQUENCES).logits[..., :11] / 2)
    soft = -(taught * np.log(softmax(output.logits / 2))[..., :11]).sum(-1)
    assert_close(output.losses["teacher"], 4 * (soft * output.weights).numpy().sum())


def test_examples_are_packed_only_if_both_models_allow_it():
    assert pair(PAIRS, "transformer")[1].packs_exactly
    assert not pair(PAIRS, "transformer", "ffn_layer=conv_relu_conv")[1].packs_exactly


def test_the_name_alone_points_to_the_command():
    with pytest.raises(UserError, match="t2t-distill"):
        tiny_model(PAIRS, model_class=registry.model("distillation"))
