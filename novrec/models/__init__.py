"""The models. Each learns from a dataset and scores the catalogue for a block of users."""
