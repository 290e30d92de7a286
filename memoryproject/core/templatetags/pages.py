from functools import cache

from django import template
from django.templatetags.static import static
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from ..markdown import render_markdown

register = template.Library()
register.filter("markdown", render_markdown)


@register.simple_tag(takes_context=True, name="nav_link")
def render_nav_link(
    context: template.Context, name: str, label: str, *prefixes: str, symbol: str = "", **query: int
) -> SafeString:
    """Render a link to the route `name`, marked as current on that page and under any of `prefixes`."""
    url, current_path = reverse(name), context["request"].path
    aria_current = "page" if current_path == url or current_path.startswith(prefixes) else "false"
    icon = symbol and render_icon(symbol)
    return format_html('<a href="{}" aria-current="{}">{}{}</a>', reverse(name, query=query), aria_current, icon, label)


@register.simple_tag(name="back_link")
def render_back_link(url: str, label: str) -> SafeString:
    return format_html('<a class="back" href="{}">{}<span class="clip">{}</span></a>', url, render_icon("left"), label)


@register.simple_tag(name="icon")
@cache
def render_icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name)
