from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers

from memoryproject.accounts.api import OwnedViewSet

from . import actions
from .models import Project
from .requests import ProjectSelector, get_request_project


class ProjectSerializer(serializers.ModelSerializer):
    user_id = serializers.CharField(
        source="end_user",
        required=False,
        allow_null=True,
        trim_whitespace=False,
        help_text="The end user whose project this is, or null. It can be set only on creation.",
    )

    class Meta:
        model = Project
        fields = ["id", "name", "instructions", "memory", "user_id", "created_at"]
        read_only_fields = ["created_at"]

    def to_representation(self, instance: Project) -> dict[str, Any]:
        return super().to_representation(instance) | {"user_id": instance.end_user or None}

    def create(self, validated_data: dict[str, Any]) -> Project:
        user_id = validated_data.pop("end_user", None)
        return actions.create_project(self.context["request"].user, user_id, **validated_data)

    def update(self, instance: Project, validated_data: dict[str, Any]) -> Project:
        validated_data.pop("end_user", None)  # `ProjectPermission` has rejected any other than its own.
        return actions.change_project(instance, **validated_data)


@extend_schema_view(list=extend_schema(parameters=[ProjectSelector]))
class ProjectViewSet(
    mixins.ListModelMixin,
    mixins.CreateModelMixin,
    mixins.RetrieveModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    OwnedViewSet,
):
    """Projects group chats and documents. Deleting one deletes its chats, documents and memory for good."""

    queryset = Project.objects.all()
    serializer_class = ProjectSerializer

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        project = get_request_project(self.request) if self.action == "list" else None
        return queryset.filter(pk=project.pk) if project else queryset

    def perform_destroy(self, instance: Project) -> None:
        actions.delete_project(instance)
