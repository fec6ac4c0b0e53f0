"""How TensorFlow runs the training step: its strategies, replicas and graphs."""
