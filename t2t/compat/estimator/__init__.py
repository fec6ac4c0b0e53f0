"""`--use_tpu_estimator`: the same models, loss and optimizers through TPUEstimator."""
