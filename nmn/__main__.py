"""`python -m nmn` is the `nmn` command."""

from .cli import main

main()
