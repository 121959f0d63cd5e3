"""`python -m gaitscope.trainer`, which is also what `torchrun -m` starts."""

from .cli import main

raise SystemExit(main())
