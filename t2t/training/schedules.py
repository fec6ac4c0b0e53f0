"""Moved to `jobs`."""

from t2t.training.jobs import Job
from t2t.training.jobs import run_job as run_schedule
from t2t.training.options import TRAINING_SCHEDULES as TRAINING

__all__ = ["TRAINING", "Job", "run_schedule"]
