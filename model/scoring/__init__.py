"""Caption metrics and significance. Nothing here imports torch."""
