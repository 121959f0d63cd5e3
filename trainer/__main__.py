"""`python -m gaitscope.trainer`, which is also what `torchrun -m` starts."""

from ..cli.main import main

raise SystemExit(main())
