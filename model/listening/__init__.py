"""What a model hears in recordings: timelines, events and search."""
