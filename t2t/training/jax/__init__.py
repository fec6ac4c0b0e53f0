"""How JAX runs the training step: its mesh, its hosts and one compiled function."""
