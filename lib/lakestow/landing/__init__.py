"""Producers and file formats: landing files in, change records out."""
