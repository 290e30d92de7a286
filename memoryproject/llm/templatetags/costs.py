from django import template

from ..plot import format_dollars

register = template.Library()
register.filter("dollars", format_dollars)


@register.filter("percent")
def format_percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
