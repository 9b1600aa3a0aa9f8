"""What ran, and what is waiting."""
