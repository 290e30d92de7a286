from django import template

from ..models import Chapter

register = template.Library()


@register.inclusion_tag("forms/revision.html", takes_context=True)
def chapter_revision(context: template.Context, chapter: Chapter, action: str) -> dict[str, str]:
    """Render the hidden field with the id and revision of `chapter`, for a form that posts `action`."""
    return {"revision": context["chapter_revisions"].compute_token(chapter, action)}
