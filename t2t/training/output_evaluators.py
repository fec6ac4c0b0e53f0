from t2t.inference import task_kind

OutputEvaluator = task_kind.OutputEvaluator


def output_evaluator_of(run, model, split, overrides):
    return task_kind.of(run).evaluator(task_kind.Evaluation(run, model, split, overrides, (), None))
