from datetime import date, datetime, time, timedelta

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from conversations.forms import validate_form
from conversations.projects.requests import get_page_project
from memoryproject.accounts.http import PageRequest
from usermemory.service import MemoryService, OwnerMemoryService

from .feed import MAX_OFFSET, load_feed
from .segments import clamp_time

PAGE_SIZE = 50


class FilterForm(forms.Form):
    first_day = forms.DateField(required=False)
    last_day = forms.DateField(required=False)
    page = forms.IntegerField(required=False, min_value=1, max_value=MAX_OFFSET // PAGE_SIZE)


@require_GET
def timeline_page(request: PageRequest) -> HttpResponse:
    filters = validate_form(FilterForm(request.GET))
    page_number = filters["page"] or 1
    after, last_midnight = (_get_midnight(filters[name]) for name in ("first_day", "last_day"))
    before = last_midnight and last_midnight + timedelta(days=1)
    memory = MemoryService(request.user, get_page_project(request))
    items, has_more = load_feed(memory, after, before, (page_number - 1) * PAGE_SIZE, PAGE_SIZE)
    context = {"items": items, "filters": filters, "page_number": page_number, "has_more": has_more}
    project = memory.project if memory.partition_id else None
    return render(request, "timeline/timeline.html", context | {"project": project})


def _get_midnight(day: date | None) -> datetime | None:
    return clamp_time(datetime.combine(day, time.min, timezone.get_current_timezone())) if day else None


@require_POST
def forget_digest(request: PageRequest, pk: int) -> HttpResponse:
    OwnerMemoryService(request.user).forget_memory("digest", pk)
    return render(request, "recall/forgotten.html")
