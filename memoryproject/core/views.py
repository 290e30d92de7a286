from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection
from django.http import HttpRequest, JsonResponse

from .errors import build_error_body
from .outages import DiskFullError, is_disk_full


@login_not_required
def healthz(request: HttpRequest) -> JsonResponse:
    if is_disk_full():
        return JsonResponse(DiskFullError().build_body(), status=DiskFullError.status)
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return JsonResponse(build_error_body("The database does not answer.", "database_unavailable"), status=503)
    return JsonResponse({"success": True})
