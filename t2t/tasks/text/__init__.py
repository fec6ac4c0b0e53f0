"""Text to text, and language models."""
