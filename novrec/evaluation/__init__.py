"""How good lists are: metrics, comparisons between systems, and the report."""
