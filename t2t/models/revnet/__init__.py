"""The revnet family."""
