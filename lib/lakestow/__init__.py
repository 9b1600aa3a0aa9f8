"""lakestow turns the files that a replication tool lands into exact lake tables."""

__version__ = "0.1.0.dev0"
