"""A template builtin (see TEMPLATES), so that no form can have a CSRF token and lack an idempotency key."""

import secrets

from django import template
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html
from django.utils.safestring import SafeString

from ..idempotency import KEY_FIELD

register = template.Library()


@register.simple_tag(takes_context=True, name="csrf_token")
def render_form_keys(context: template.Context) -> SafeString:
    """Render Django's CSRF field, followed by a new idempotency key."""
    csrf_field = CsrfTokenNode().render(context)
    return format_html('{}<input type="hidden" name="{}" value="{}">', csrf_field, KEY_FIELD, secrets.token_hex(16))
