"""The catalogue, and users in immutable blocks of arrays across the executors."""
