"""The base class of the models that predict the next frames of a video."""
