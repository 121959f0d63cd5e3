"""Makes clips physically true by trajectory optimisation, and audits them. See docs/motions.md."""

from .auditing import Audit, audit_clip, audit_plan
from .departure import Departure
from .physics import Physics
from .plan import Plan, load_plan
from .refining import CannotFollow, Search, refine
from .sweeping import Case, replan, sweep

__all__ = [
    "Audit",
    "CannotFollow",
    "Case",
    "Departure",
    "Physics",
    "Plan",
    "Search",
    "audit_clip",
    "audit_plan",
    "load_plan",
    "refine",
    "replan",
    "sweep",
]
