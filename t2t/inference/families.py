from t2t.inference import task_kind


def loaded(run, models, step):
    return task_kind.of(run).load(run, models, step)


def decode_arrays(model, options, output, split):
    kind = task_kind.of(model.experiment)
    if options.decode_from_file:
        kind.decode_file(model, options, output)
    else:
        kind.decode_split(model, split, options, output)
