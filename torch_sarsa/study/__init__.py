"""What a job trains: its settings with their defaults, and the batches that hold its runs."""
