"""Top-N lists that are accurate and new to each user."""
