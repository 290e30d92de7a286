"""OpenAPI defaults for every route: a summary, and the schema of error responses."""

import re
from typing import Any

from drf_spectacular import openapi
from drf_spectacular.plumbing import get_doc
from rest_framework import serializers

_ACTION_VERBS = {
    "create": "Makes",
    "retrieve": "Reads",
    "update": "Replaces",
    "partial_update": "Changes",
    "destroy": "Deletes",
}


class ErrorSerializer(serializers.Serializer):
    success = serializers.BooleanField(help_text="False.")
    error = serializers.CharField(help_text="What went wrong, for people to read.")
    code = serializers.CharField(help_text="The cause as a stable snake_case name, for programs to compare.")
    fields = serializers.DictField(required=False, help_text="For a body that is not valid: the faults, by field.")  # type: ignore[assignment]


class AutoSchema(openapi.AutoSchema):
    def get_summary(self) -> str:
        """Generate the summary of a standard action, since a viewset's docstring describes only its resource."""
        action, model = getattr(self.view, "action", ""), self._get_view_model()
        if model and action == "list":
            return f"Lists {model._meta.verbose_name_plural}"
        if model and action in _ACTION_VERBS:
            noun = str(model._meta.verbose_name)
            return f"{_ACTION_VERBS[action]} {'an' if noun[0] in 'aeiou' else 'a'} {noun}"
        first_sentence = re.split(r"\.(?:\s|$)", self.get_description())[0]
        return " ".join(first_sentence.split()).replace("`", "")

    def get_description(self) -> str:  # type: ignore[override]
        handler = getattr(self.view, getattr(self.view, "action", self.method.lower()), None)
        return get_doc(handler) or " ".join((type(self.view).__doc__ or "").split())

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        if operation := super().get_operation(*args, **kwargs):
            error_content = {"application/json": {"schema": self.resolve_serializer(ErrorSerializer, "response").ref}}
            operation["responses"].setdefault(
                "4XX", {"description": "Refused. `code` and `error` say why.", "content": error_content}
            )
        return operation

    def _get_view_model(self) -> Any:
        serializer_meta = getattr(getattr(self.view, "serializer_class", None), "Meta", None)
        return getattr(getattr(self.view, "queryset", None), "model", None) or getattr(serializer_meta, "model", None)
