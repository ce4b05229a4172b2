"""Copies of a run's lists on the servers that a website reads. `steps` is the place to start."""
