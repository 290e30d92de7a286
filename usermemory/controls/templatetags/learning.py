from typing import Any

from django import template

from usermemory.learning.models import Job

from ..matches import is_forget_request

register = template.Library()
register.filter(is_forget_request)


@register.inclusion_tag("controls/notice.html", takes_context=True)
def learning_notice(context: template.Context) -> dict[str, Any]:
    user = context["request"].user
    return {"paused": user.learning_paused, "failed_count": Job.objects.for_user(user).exclude(error="").count()}
