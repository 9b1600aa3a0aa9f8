"""What lakestow remembers between runs: ledgers, leases and run records."""
