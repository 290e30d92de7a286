"""The page on which users export and erase their own account."""

from django.contrib import auth
from django.http import FileResponse, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from memoryproject.core.errors import ApplicationError

from .erasure import count_rows, erase_own_account, list_receipt_rows, name_row_counts
from .export import build_export_response
from .http import PageRequest


def account_data(request: PageRequest) -> HttpResponse:
    error = None
    if request.method == "POST":
        try:
            receipt = erase_own_account(request.user, request.POST.get("confirm", ""))
        except ApplicationError as exception:
            error = exception
        else:
            auth.logout(request)
            totals = {"row_count": sum(receipt.row_counts.values()), "row_counts": list_receipt_rows(receipt)}
            return render(request, "accounts/erased.html", {"receipt": receipt, **totals})
    context = {"row_counts": name_row_counts(count_rows(request.user, exported_only=True)), "error": error}
    return render(request, "accounts/data.html", context, status=error.status if error else 200)


@require_GET
def export_account(request: PageRequest) -> FileResponse:
    return build_export_response(request.user)
