"""Trains a student from a teacher: on its probabilities, on its outputs, or on both."""
