"""The functions behind t2t-datagen, t2t-trainer, t2t-eval and t2t-exporter."""

import logging
import signal
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from absl.flags import FlagValues

from t2t.api.isolation import isolated
from t2t.api.keywords import documented, to_arguments
from t2t.bin import datagen as datagen_command
from t2t.bin import eval as eval_command
from t2t.bin import exporter, trainer
from t2t.bin.command import Command
from t2t.errors import UserError
from t2t.training.interrupts import Interrupted

T = TypeVar("T")
logger = logging.getLogger(__name__)


@documented(datagen_command.COMMAND)
def datagen(**keywords: Any) -> None:
    """Writes a problem's vocabulary and examples into `data_dir`."""
    _call("datagen", datagen_command.COMMAND, datagen_command.COMMAND.action, keywords)


@documented(trainer.COMMAND)
def train(**keywords: Any) -> dict[str, Any]:
    """Trains a model in `output_dir`, or resumes it. Returns the last step and its dev scores."""
    return _call("train", trainer.COMMAND, trainer.train, keywords)


@documented(eval_command.COMMAND)
def evaluate(**keywords: Any) -> dict[str, Any]:
    """Returns the step and the dev scores of a run's best checkpoint, or else of its newest."""
    return _call("evaluate", eval_command.COMMAND, eval_command.evaluate, keywords)


@documented(exporter.COMMAND)
def export(**keywords: Any) -> str:
    """Exports a run's best checkpoint, or else its newest. Returns the new version's folder."""
    return _call("export", exporter.COMMAND, exporter.export, keywords)


def _call(
    name: str, command: Command, action: Callable[[FlagValues], T], keywords: Mapping[str, Any]
) -> T:
    try:
        with isolated():
            values = command.parse(to_arguments(command, keywords))
            command.prepare(values)
            return action(values)
    except UserError as error:
        if "See --help." in str(error):
            error.args = (str(error).replace("See --help.", f"See help(t2t.{name})."),)
        raise
    except Interrupted as error:
        # The step is saved, so the signal now does what the program expects of it. As a T2TError,
        # Ctrl-C would not end a loop that catches the failures of its trainings.
        if error.signal:
            logger.warning("%s", error)
            signal.raise_signal(error.signal)
        raise
