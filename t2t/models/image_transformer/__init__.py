"""The image_transformer family."""
