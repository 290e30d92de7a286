"""Helpers shared by the character, lorebook, preset and persona pages."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import Model
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.idempotency import mark_applied
from memoryproject.core.revisions import attach_revision
from memoryproject.core.text import sanitize_text

from ..actions.rows import OwnedRow, delete_row
from ..forms import SectionedForm


def get_owned_or_404[Row: Model](request: PageRequest, model: type[Row], pk: int) -> Row:
    return get_object_or_404(model, owner=request.user, pk=pk)


def get_query_parameter(request: PageRequest, name: str) -> str:
    return sanitize_text(request.GET.get(name, "")).strip()


def get_page(request: PageRequest, rows: Any) -> Page:
    return Paginator(rows, 60).get_page(request.GET.get("page"))


def import_uploads(request: PageRequest, import_file: Callable[..., tuple[Any, list[str]]]) -> list[dict[str, Any]]:
    """Import each uploaded file, and return one result or error for each."""
    report = []
    for file in request.FILES.getlist("file"):
        try:
            row, notices = import_file(request.user, file.read(), file.name)
            report.append({"file": file.name, "row": row, "notices": notices})
        except ApplicationError as error:
            report.append({"file": file.name, "error": str(error)})
    return report


def render_list_page(request: PageRequest, template: str, report: list[dict[str, Any]], **context: Any) -> HttpResponse:
    """Render a list page, or only the import report if characters.js posted the upload."""
    template = "characters/report.html" if request.method == "POST" and request.htmx else template
    response = render(request, template, {"report": report, **context})
    return mark_applied(response) if any("row" in item for item in report) else response


def handle_edit_form(
    request: PageRequest,
    form: SectionedForm,
    save: Callable[..., Any],
    template: str = "characters/edit.html",
    success_url: str = "",
    other_values: Any = None,
    **context: Any,
) -> HttpResponse:
    """Render or save `form`. `other_values` is page state outside `form` that the revision check also covers."""
    if form.instance.pk:
        attach_revision(form, form.instance, other_values)
    if form.is_valid():
        try:
            saved_row = save(form.instance, **form.get_changes())
        except ApplicationError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, "Saved.")
            return redirect(success_url or saved_row)
    return render(request, template, {"form": form, **context})


@require_POST
def delete_owned_row(request: PageRequest, model: type[OwnedRow], pk: int) -> HttpResponse:
    """Delete the row and redirect to its list page, whose route is named by the plural of the model's name."""
    delete_row(get_owned_or_404(request, model, pk))
    messages.success(request, f"The {model._meta.verbose_name} is deleted.")
    return redirect(str(model._meta.verbose_name_plural))
