"""Producers. Each knows one tool's folder layout and vocabulary."""
