"""The report, the live dashboard, and the figures that they share."""

from perfkit.dashboards.notebook import plots

__all__ = ["plots"]
