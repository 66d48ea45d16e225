"""`python -m anyreg`."""

import sys

from anyreg.cli import main

if __name__ == "__main__":
    sys.exit(main())
