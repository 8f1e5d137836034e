"""`python -m mmdgcl`, which is the `mmdgcl` command."""

import sys

from mmdgcl.cli.main import main

sys.exit(main())
