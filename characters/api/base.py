from collections.abc import Callable
from typing import Any

from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedViewSet
from memoryproject.core.errors import ApplicationError, build_error_body

from ..actions import rows


class RowViewSet(OwnedViewSet, viewsets.ModelViewSet):
    """Writes through `save_action`, which takes a row and its changed fields, instead of through the serializer."""

    save_action: Callable[..., Any] = staticmethod(rows.save_row)

    def build_row(self) -> Any:
        return self.get_queryset().model(owner=self.request.user)

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = self.save_action(self.build_row(), **serializer.validated_data)

    def perform_update(self, serializer: Any) -> None:
        self.save_action(serializer.instance, **serializer.validated_data)

    def perform_destroy(self, instance: Any) -> None:
        rows.delete_row(instance)


class FileSerializer(serializers.Serializer):
    file = serializers.FileField(help_text="Repeat the field to import several.")


def import_files(request: Request, import_file: Callable[[bytes, str], dict[str, Any]]) -> Response:
    """Import each upload independently. Returns the object for one file, or `results` and `errors` for several."""
    files = request.FILES.getlist("file")
    if not files:
        raise ApplicationError("Send the upload in the field `file`.", code="file_required")
    if len(files) == 1:
        return Response(import_file(files[0].read(), files[0].name or ""), status=201)
    results, errors = [], []
    for file in files:
        try:
            results.append(import_file(file.read(), file.name or ""))
        except ApplicationError as error:
            errors.append({"file": file.name or "", "error": str(error), "code": error.code})
    if not results:
        return Response(build_error_body(errors[0]["error"], errors[0]["code"]) | {"errors": errors}, status=400)
    return Response({"results": results, "errors": errors}, status=201)


def build_text_list_field() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(allow_blank=True, trim_whitespace=False), required=False)
