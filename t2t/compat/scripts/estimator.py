"""What `trainer_lib.create_run_config`, `create_estimator` and `create_experiment` return."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

import t2t
from t2t.checkpoints import checkpoint
from t2t.compat.missing import GUIDE, NotPortedError
from t2t.compat.scripts import predictions, settings
from t2t.compat.tf1.namespace import tensorflow
from t2t.data_generators.problem import InputFunction
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.loaded_model import LoadedModel
from t2t.io import files
from t2t.training import options

_tf = tensorflow(prefers_v1=True)


class RunConfig:
    """`flags` are keywords of `t2t.train`."""

    def __init__(self, model_dir: str | None, flags: Mapping[str, Any]) -> None:
        self.model_dir = files.user_path(model_dir) if model_dir else None
        self.flags = dict(flags)
        self.use_tpu = bool(flags.get("use_tpu"))

    @functools.cached_property
    def session_config(self) -> Any:
        """Scripts set its limits on GPU memory, which t2t takes only as it needs it."""
        return _tf.ConfigProto()


class Estimator:
    """As Estimator did, it takes the newest checkpoint, and reads the hparams at each call."""

    def __init__(
        self, model: str, hparams: HParams, config: RunConfig, decode_hparams: HParams | None
    ) -> None:
        self.model, self.hparams, self.config = model, hparams, config
        self.decode_hparams, self.model_dir = decode_hparams, config.model_dir
        self._loaded: dict[tuple[str, str], LoadedModel] = {}

    def latest_checkpoint(self) -> str | None:
        return latest_checkpoint(self.model_dir)

    @contextlib.contextmanager
    def loaded(self, checkpoint_path: str | None) -> Iterator[LoadedModel]:
        if not (path := checkpoint_path or self.latest_checkpoint()):
            raise UserError(f"The model_dir {self.model_dir} holds no checkpoint.")
        folder = folder_of(path := files.user_path(path))
        with settings.named(self.model, self.hparams, folder) as names:
            if (key := (path, self.hparams.to_json())) not in self._loaded:
                self._loaded = {key: t2t.load(folder, checkpoint_path=path, **names)}
            yield self._loaded[key]

    def predict(
        self,
        input_fn: Callable[..., Any],
        predict_keys: Any = None,
        hooks: Any = None,
        checkpoint_path: str | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[dict[str, Any]]:
        refuse_hooks(hooks)
        with self.loaded(checkpoint_path) as model:
            chosen = settings.chosen_options(self.decode_hparams)
        beams = decode_hparams(**chosen).beam_size if chosen.get("return_beams") else 1
        wanted = [predict_keys] if isinstance(predict_keys, str) else predict_keys
        for features in self._batches(input_fn):
            found = predictions.predict(model, features, chosen, beams)
            rows = len(found["outputs"])
            for name, value in features.items():
                value = value if np.ndim(value) else np.repeat(value, rows)
                found.setdefault(name.removeprefix("infer_"), value)
            if "inputs" not in found:  # A language model's prompt.
                found["inputs"] = found["targets"]
            found = {name: found[name] for name in wanted or found}
            if yield_single_examples:
                yield from ({name: one[row] for name, one in found.items()} for row in range(rows))
            else:
                yield found

    def train(
        self,
        input_fn: Any,
        hooks: Any = None,
        steps: int | None = None,
        max_steps: int | None = None,
    ) -> "Estimator":
        refuse_hooks(hooks)
        if steps is not None:
            last = checkpoint.newest(self.model_dir or os.devnull)
            max_steps = steps + (last.step if last else 0)
        self.run("train", train_steps=max_steps, **self._data(input_fn, ("train",)))
        return self

    def evaluate(
        self,
        input_fn: Any,
        steps: int | None = None,
        hooks: Any = None,
        checkpoint_path: str | None = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        refuse_hooks(hooks)
        data = self._data(input_fn, ("eval", "test"))
        return self.run("evaluate", eval_steps=steps or 0, checkpoint_path=checkpoint_path, **data)

    def run(self, schedule: str, **flags: Any) -> dict[str, Any]:
        """Returns the scores under t2t's names and under Tensor2Tensor's."""
        if not schedule.startswith("continuous") and schedule not in options.TRAINING_SCHEDULES:
            flags["checkpoint_path"] = flags.get("checkpoint_path") or self.latest_checkpoint()
        with settings.named(self.model, self.hparams, self.model_dir) as names:
            keywords = {
                "output_dir": self.model_dir,
                "warm_start_from": self.hparams.get("warm_start_from") or None,
                "decode_hparams": settings.chosen_options(self.decode_hparams) or None,
            }
            keywords |= names | self.config.flags | flags | {"schedule": schedule}
            self._loaded = {}
            scores = t2t.train(**keywords)
        metrics = scores.keys() - {"step", "loss"}
        old = {f"metrics-{self.hparams.problem.name}/targets/{one}": scores[one] for one in metrics}
        return scores | old | {"global_step": scores["step"]}

    def _data(self, input_fn: Any, splits: tuple[str, ...]) -> dict[str, Any]:
        """The flags with which t2t reads what the input function would."""
        is_own = isinstance(input_fn, InputFunction) and input_fn.problem is self.hparams.get(
            "problem"
        )
        split = is_own and (input_fn.options.get("dataset_split") or input_fn.mode)
        if split not in splits or input_fn.options.keys() - {"dataset_split"}:
            raise NotPortedError(
                "t2t trains and evaluates on what hparams.problem.make_estimator_input_fn returns. "
                f"For other examples, override the problem's dataset. See {GUIDE}."
            )
        data_dir = input_fn.data_dir or input_fn.hparams.get("data_dir")
        return {"data_dir": data_dir, "eval_use_test_set": split == "test" or None}

    def _batches(self, input_fn: Callable[..., Any]) -> Iterator[dict[str, np.ndarray]]:
        """An input function builds a graph, whose tensors hold the next batch each time it runs."""
        offered = {"mode": "infer", "params": {}, "config": self.config}
        names = inspect.signature(input_fn).parameters
        with _tf.Graph().as_default() as graph:
            features = input_fn(**{name: offered[name] for name in offered if name in names})
            starts = []
            if hasattr(features, "element_spec"):
                iterator = _tf.data.make_initializable_iterator(features)
                features, starts = iterator.get_next(), [iterator.initializer]
            features = features[0] if isinstance(features, tuple) else features
            if not isinstance(features, Mapping):
                raise UserError("The input function must give a dict of features, or a dataset.")
            tensors = {name: _tf.convert_to_tensor(one) for name, one in features.items()}
            starts.insert(0, _tf.tables_initializer())
        with contextlib.closing(_tf.Session(graph=graph)) as session:
            for start in starts:
                session.run(start)
            with contextlib.suppress(_tf.errors.OutOfRangeError):
                while True:
                    yield session.run(tensors)


class Experiment:
    """Each of the trainer's schedules is a method."""

    def __init__(self, estimator: Estimator, flags: Mapping[str, Any]) -> None:
        self.estimator, self._flags = estimator, flags
        self.train_steps, self.eval_steps = flags["train_steps"], flags["eval_steps"]

    def __getattr__(self, name: str) -> Callable[[], dict[str, Any]]:
        schedules = *options.TRAINING_SCHEDULES, *options.EVAL_SCHEDULES, *options.DECODE_SCHEDULES
        if name not in (*schedules, options.SERVER_SCHEDULE):
            raise AttributeError(f"An experiment has no {name}.")
        return functools.partial(self.estimator.run, name, **self._flags)

    def train(self, max_steps: int | None = None) -> dict[str, Any]:
        return self.estimator.run(
            "train", **{**self._flags, "train_steps": max_steps or self.train_steps}
        )


def latest_checkpoint(checkpoint_dir: str | None) -> str | None:
    """`tf.train.latest_checkpoint`, for t2t's checkpoints too. The path ends with the step."""
    is_folder = checkpoint_dir and files.is_dir(checkpoint_dir := files.user_path(checkpoint_dir))
    found = checkpoint.newest(checkpoint_dir) if checkpoint_dir and is_folder else None
    return found.path.removesuffix(checkpoint.SUFFIX) if found else None


def folder_of(checkpoint_path: str) -> str:
    is_folder = files.is_dir(checkpoint_path)
    return checkpoint_path if is_folder else os.path.dirname(checkpoint_path) or "."


def refuse_hooks(hooks: Any) -> None:
    if hooks:
        raise NotPortedError(f"t2t has no sessions, so it cannot run their hooks. See {GUIDE}.")
