"""`python -m novrec` is `novrec`."""

from novrec.cli import main

main()
