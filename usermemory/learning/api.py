"""The response envelope of the /api/memory routes, which return their result in `data`."""

from typing import Any

from rest_framework import serializers
from rest_framework.response import Response

from memoryproject.core.api import Pagination

ID_RANGE: dict[str, Any] = {"min_value": 0, "max_value": 2**63 - 1}


def build_data_response(data: Any, status: int = 200, **extra_fields: Any) -> Response:
    return Response({"success": True, **extra_fields, "data": data}, status=status)


class DoneSerializer(serializers.Serializer):
    success = serializers.BooleanField()
    message = serializers.CharField()


def build_message_response(message: str) -> Response:
    return Response({"success": True, "message": message})


class DataPagination(Pagination):
    def get_paginated_response(self, data: Any) -> Response:
        return build_data_response(data, next=self.get_next_link())

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_link_schema = {"type": "string", "format": "uri", "nullable": True}
        properties = {"success": {"type": "boolean"}, "data": schema, "next": next_link_schema}
        return {"type": "object", "properties": properties}
