"""``python -m apple`` is the ``apple`` command."""

from apple.cli import main

main()
