"""Terraform's state and plans. They hold secrets: only ids and findings leave this package, in errors too."""

from undrift_cli.terraform.plan import PlanFault, PlanFinding, check_plan
from undrift_cli.terraform.state import resource_ids

__all__ = ["PlanFault", "PlanFinding", "check_plan", "resource_ids"]
