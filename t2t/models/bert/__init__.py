"""BERT: its encoder, its heads and its masks."""
