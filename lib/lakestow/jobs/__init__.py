"""The jobs, and the stages that they run in order."""
