"""One folder per kind of task. Each declares a `t2t.inference.task_kind.TaskKind` as `KIND`."""
