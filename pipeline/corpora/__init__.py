"""Reading datasets: what the readers of all layouts share."""
