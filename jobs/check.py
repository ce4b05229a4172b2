"""`novrec check`, for spark-submit."""

from novrec.cli import submitted

if __name__ == "__main__":
    submitted("check")
