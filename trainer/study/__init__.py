"""Studies: arms x seeds under equal budgets, and their report. See docs/comparing.md."""
