"""The report that compares runs: its findings, its page and its files."""

from .comparison import compare_runs
from .files import write_report
from .record import RunRecord

__all__ = ["RunRecord", "compare_runs", "write_report"]
