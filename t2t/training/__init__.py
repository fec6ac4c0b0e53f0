"""The training loop and its step, optimizers, evaluation, distillation and tuning."""
