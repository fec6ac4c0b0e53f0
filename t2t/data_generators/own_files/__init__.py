"""The problems that read users' files."""
