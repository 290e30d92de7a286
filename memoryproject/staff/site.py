from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from memoryproject.core.jobs.registry import load_job_types

from .base_admin import BaseModelAdmin


class StaffSite(admin.AdminSite):
    site_header = site_title = "memoryproject"
    index_title = "Administration"
    index_template = "staff/index.html"

    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        model_admin = admin_class or admin.ModelAdmin
        bases = (BaseModelAdmin,) if model_admin is admin.ModelAdmin else (BaseModelAdmin, model_admin)
        super().register(
            model_or_iterable, type(model_admin.__name__, bases, {"__module__": model_admin.__module__}), **options
        )

    def get_urls(self) -> list[Any]:
        return [path("stuck-work/", self.admin_view(self.show_stuck_jobs), name="stuck_work"), *super().get_urls()]

    def show_stuck_jobs(self, request: HttpRequest) -> HttpResponse:
        job_types = load_job_types()
        if job_type := job_types.get(request.POST.get("retry", "")):
            # A retry uses other accounts' model quotas.
            if not request.user.has_perm("accounts.change_user"):
                raise PermissionDenied
            job_type.retry(job_type.get_stuck())
            messages.success(request, f"{job_type.title} will be tried again within a few seconds.")
            return redirect("admin:stuck_work")
        rows = [(name, job_type.title, job_type.get_stuck().count()) for name, job_type in job_types.items()]
        context = {**self.each_context(request), "title": "Stuck work", "rows": rows}
        return render(request, "staff/stuck_work.html", context)
