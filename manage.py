#!/usr/bin/env python
"""Django's own commands, the same as `mobilityweb manage`."""

import sys

from mobilityweb.cli import main

sys.exit(main(["manage", *sys.argv[1:]]))
