"""Passes over the recorded events, which produce the records that the engine reads."""
