"""Stored tables and the change log."""
