"""Sets for t2t-distill. Each names a teacher and a student, and says how both are trained."""

from t2t import registry
from t2t.hparams import HParams
from t2t.hparams_sets.basic import basic_params1


def distill_base() -> HParams:
    return basic_params1().replace(
        teacher_model="",
        teacher_hparams="",
        teacher_learning_rate=None,
        student_model="",
        student_hparams="",
        student_learning_rate=None,
        distill_phase=None,
        distill_temperature=1.0,
        task_balance=1.0,
        num_classes=10,
        batch_size=128,
        initializer="normal_unit_scaling",
        initializer_gain=2.0,
        optimizer="Momentum",
        optimizer_momentum_nesterov=True,
        clip_grad_norm=0.0,
        weight_decay=1e-4,
        learning_rate=0.4,
        learning_rate_decay_scheme="cosine",
        learning_rate_cosine_cycle_steps=120_000,
    )


@registry.register_hparams
def distill_resnet_32_to_15_cifar20x5() -> HParams:
    return distill_base().replace(
        teacher_model="resnet",
        teacher_hparams="resnet_cifar_32",
        teacher_learning_rate=1.0,
        student_model="resnet",
        student_hparams="resnet_cifar_15",
        student_learning_rate=0.8,
        distill_temperature=2.0,
        task_balance=0.28,
        num_classes=20,
        learning_rate_decay_scheme="piecewise",
        learning_rate_boundaries=[40_000, 60_000, 80_000],
        learning_rate_multiples=[0.1, 0.01, 0.001],
    )
