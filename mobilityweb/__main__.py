import sys

from mobilityweb.cli import main

sys.exit(main())
