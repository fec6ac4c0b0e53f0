"""Decoding and exporting for models that take or give images."""
