"""The epva family."""
