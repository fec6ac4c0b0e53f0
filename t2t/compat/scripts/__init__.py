"""Estimators, experiments and eager models, as a layer over `t2t.load` and `t2t.train`."""
