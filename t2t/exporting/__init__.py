"""Exports: their folders, SavedModels, and the tokenizers and image readers in their graphs."""
