from typing import Any

from memoryproject.accounts.registry import RestoreContext, register_exported_model, register_impersonal_models

from .models import AccountQuota, Assignment, Connection, ListedModel, Usage


def mark_as_imported(ids: RestoreContext, usages: list[Usage]) -> list[Usage]:
    """Set `imported`, so that an archive cannot change the cost that counts against this server's cap."""
    for usage in usages:
        usage.imported = True
    return usages


def describe_unrestored_cap(quota_fields: dict[str, Any]) -> str:
    return "" if quota_fields.get("daily_cost_cap") is None else "Your daily cost cap, which each server's staff set"


register_exported_model(Usage, "llm.usage", title="model calls", omit=["imported"], before_restore=mark_as_imported)
register_exported_model(
    AccountQuota,
    "llm.allowance",
    restored=False,
    omit=["recent_replies", "recent_tool_calls"],
    title="limits on model use",
    describe_skipped_row=describe_unrestored_cap,
)
register_impersonal_models(Connection, ListedModel, Assignment)
