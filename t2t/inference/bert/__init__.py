"""Decodes and exports BERT where it fills in masks or finds answers."""
