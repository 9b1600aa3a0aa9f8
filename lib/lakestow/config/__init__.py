"""The project file: its models, and how it is loaded."""
