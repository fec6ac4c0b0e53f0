"""The cycle_gan family."""
