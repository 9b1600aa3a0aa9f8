"""Turns a project into a folder that is ready to submit."""
