"""`python -m tensorbaton_ci`."""

from .cli import main

main()
