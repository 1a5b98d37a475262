"""`python -m pith`."""

from pith.cli import main

main()
