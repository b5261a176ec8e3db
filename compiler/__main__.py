"""`python -m rowcast` is the `rowcast` command."""

import sys

from rowcast.cli import main

sys.exit(main())
