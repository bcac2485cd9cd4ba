"""The records of runs, of their evaluations and of exports. Nothing here imports torch."""
