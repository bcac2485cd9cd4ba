"""The trainer: data, batches, the learner and the loop."""
