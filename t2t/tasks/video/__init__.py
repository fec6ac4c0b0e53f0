"""Decoding and exporting models of video."""
