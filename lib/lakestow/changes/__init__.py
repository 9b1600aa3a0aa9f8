"""The change record, and pure transforms over it."""
