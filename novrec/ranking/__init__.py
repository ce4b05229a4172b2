"""From scores to lists: seen items, allow and deny, novelty, top N."""
