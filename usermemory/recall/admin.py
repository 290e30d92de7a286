from django.contrib import admin
from django.http import HttpRequest

from memoryproject.core.admin import DeletableAdmin, ReadOnlyAdmin
from memoryproject.core.jobs.registry import JobType, register_job_type

from . import actions
from .index.jobs import filter_stuck_jobs, retry_jobs
from .models import Document, Page

register_job_type("index", JobType("Indexing", filter_stuck_jobs, retry_jobs))


@admin.register(Document)
class DocumentAdmin(DeletableAdmin):
    list_display = ["id", "name", "owner", "conversation", "page_count", "created_at"]
    list_select_related = ["owner", "conversation"]

    def delete_model(self, request: HttpRequest, obj: Document) -> None:
        actions.delete_document(obj)


@admin.register(Page)
class PageAdmin(ReadOnlyAdmin):
    list_display = ["id", "document", "number"]
    list_select_related = ["document"]
