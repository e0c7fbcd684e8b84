"""``python -m avalanche_gln``, the same as the ``avalanche-gln`` command."""

import sys

from avalanche_gln.experiments import main

if __name__ == "__main__":
    sys.exit(main())
