from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify


def build_download_response(
    content: bytes, name: str, extension: str, media_type: str = "application/json"
) -> HttpResponse:
    file_name = f"{slugify(name, allow_unicode=True)[:80] or 'export'}.{extension}"
    headers = {"Content-Disposition": content_disposition_header(True, file_name), "Cache-Control": "no-store"}
    return HttpResponse(content, media_type, headers=headers)
