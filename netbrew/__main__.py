"""`python -m netbrew`."""

from netbrew.cli.main import main

main()
