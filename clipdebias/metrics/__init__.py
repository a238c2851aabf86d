"""Measuring how a classifier treats each group."""

from clipdebias.metrics.groups import GroupReport, group_report, group_shares

__all__ = ["GroupReport", "group_report", "group_shares"]
