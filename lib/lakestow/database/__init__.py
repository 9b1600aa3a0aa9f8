"""Reads a source database over JDBC."""
