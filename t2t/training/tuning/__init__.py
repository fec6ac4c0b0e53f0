"""Searches a range of hparams. Optuna proposes and prunes, and each trial is a process."""
