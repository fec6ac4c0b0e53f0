"""The basic_fc family."""
