"""What every other part builds on: errors, settings, tasks, processes and safe writing."""
