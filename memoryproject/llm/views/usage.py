from django.http import HttpResponse
from django.shortcuts import render

from memoryproject.accounts.http import PageRequest

from ..plot import build_plot
from ..report import build_usage_report

DAY_COUNTS = {"7": 7, "30": 30, "90": 90, "365": 365}


def usage_page(request: PageRequest) -> HttpResponse:
    days = DAY_COUNTS.get(request.GET.get("days", ""), 30)
    report = build_usage_report(request.user.pk, days)
    context = {"report": report, "plot": build_plot(report), "days": days, "periods": DAY_COUNTS.values()}
    return render(request, "llm/usage.html", context)
