from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import permissions, serializers, views, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.core.api import validate_request

from .. import actions
from ..catalog import Role
from ..forms import ListedModelForm
from ..models import Connection, ListedModel
from ..routing import build_model, load_assignments, load_routes


class StaffViewSet(viewsets.ModelViewSet):
    permission_classes = [permissions.IsAdminUser]
    http_method_names = ["get", "post", "patch", "delete"]
    lookup_value_regex = r"\d{1,18}"
    ordering = ["id"]


class ModelTestResultSerializer(serializers.Serializer):
    model = serializers.CharField()
    milliseconds = serializers.IntegerField()
    structured = serializers.BooleanField(help_text="Whether it also returned structured output, which memory needs.")


class RefreshSerializer(serializers.Serializer):
    added = serializers.IntegerField()


class ConnectionSerializer(serializers.ModelSerializer):
    key = serializers.CharField(
        write_only=True,
        required=False,
        allow_blank=True,
        max_length=4000,
        help_text="Never returned. Send it again with a new `url`; an empty one removes it.",
    )

    class Meta:
        model = Connection
        fields = ["id", "name", "kind", "url", "key", "has_key", "created_at"]
        read_only_fields = ["kind"]

    def update(self, instance: Connection, validated_data: dict[str, Any]) -> Connection:
        return actions.edit_connection(instance, self.context["request"].user.pk, **validated_data)


class NewConnectionSerializer(ConnectionSerializer):
    model = serializers.CharField(write_only=True, required=False, max_length=200, help_text="The model for the roles.")
    take_roles = serializers.BooleanField(write_only=True, default=True, help_text="Assign the unassigned roles to it.")

    class Meta:
        model = Connection
        fields = [*ConnectionSerializer.Meta.fields, "model", "take_roles"]
        extra_kwargs = {name: {"required": False, "allow_blank": True} for name in ("name", "url")}

    def create(self, validated_data: dict[str, Any]) -> Connection:
        return actions.add_connection(self.context["request"].user.pk, **validated_data)


class ConnectionViewSet(StaffViewSet):
    """Staff only. Adding a connection lists its models. An address or key is stored only if the server accepts it."""

    queryset = Connection.objects.all()

    def get_serializer_class(self) -> type[ConnectionSerializer]:
        return NewConnectionSerializer if self.action == "create" else ConnectionSerializer

    @extend_schema(request=None, responses=ModelTestResultSerializer)
    @action(detail=True, methods=["post"], url_path="test")
    def test_connection(self, request: Any, pk: str) -> Response:
        """Makes two small calls, which count as the caller's usage."""
        return Response(ModelTestResultSerializer(actions.run_connection_test(self.get_object(), request.user.pk)).data)

    @extend_schema(request=None, responses=RefreshSerializer)
    @action(detail=True, methods=["post"], url_path="refresh")
    def refresh_models(self, request: Request, pk: str) -> Response:
        """Adds the server's new models to the list."""
        return Response({"added": actions.refresh_models(self.get_object())})


class ListedModelSerializer(serializers.ModelSerializer):
    class Meta:
        model = ListedModel
        fields = ["id", "connection", "name", *ListedModelForm.Meta.fields]
        read_only_fields = ["name"]
        validators: list[Any] = []


class NewListedModelSerializer(ListedModelSerializer):
    connection = serializers.PrimaryKeyRelatedField(
        queryset=Connection.objects.all(), pk_field=serializers.IntegerField()
    )

    class Meta(ListedModelSerializer.Meta):
        read_only_fields: list[str] = []
        extra_kwargs = {"context_tokens": {"required": False}}

    def create(self, validated_data: dict[str, Any]) -> ListedModel:
        return actions.add_model(**validated_data)


class ModelFilterSerializer(serializers.Serializer):
    connection = serializers.IntegerField(required=False, min_value=1, max_value=10**18)
    q = serializers.CharField(default="", allow_blank=True, help_text="A substring of the name.")


@extend_schema_view(list=extend_schema(parameters=[ModelFilterSerializer]))
class ListedModelViewSet(StaffViewSet):
    """Staff only. Context sizes and prices. A model without a connection is on the environment's server."""

    queryset = ListedModel.objects.none()

    def get_queryset(self) -> QuerySet[ListedModel]:
        filters = dict(validate_request(ModelFilterSerializer, self.request, self.request.query_params).validated_data)
        return actions.get_editable_models().filter(name__icontains=filters.pop("q"), **filters)

    def get_serializer_class(self) -> type[ListedModelSerializer]:
        return NewListedModelSerializer if self.action == "create" else ListedModelSerializer

    @extend_schema(request=None, responses=ModelTestResultSerializer)
    @action(detail=True, methods=["post"], url_path="test")
    def test_model(self, request: Any, pk: str) -> Response:
        """Makes two small calls, which count as the caller's usage."""
        return Response(ModelTestResultSerializer(actions.run_model_test(self.get_object(), request.user.pk)).data)


class RolesSerializer(serializers.Serializer):
    def get_fields(self) -> dict[str, serializers.Field]:
        return {
            role: serializers.PrimaryKeyRelatedField(
                queryset=ListedModel.objects.all(), pk_field=serializers.IntegerField(), allow_null=True, required=False
            )
            for role in Role.values
        }


class RolesView(views.APIView):
    """The id of the listed model that is assigned to each role. It is null where that is automatic. Staff only."""

    permission_classes = [permissions.IsAdminUser]
    serializer_class = RolesSerializer

    def get(self, request: Request) -> Response:
        return Response(dict.fromkeys(Role.values) | load_assignments())

    def patch(self, request: Request) -> Response:
        actions.assign_roles(validate_request(RolesSerializer, request).validated_data)
        return self.get(request)


class OfferedModelSerializer(serializers.Serializer):
    connection = serializers.IntegerField(allow_null=True)
    name = serializers.CharField()
    host = serializers.CharField(help_text="The host that receives the prompts.")
    context_tokens = serializers.IntegerField()
    roles = serializers.ListField(child=serializers.ChoiceField(Role.choices))


class OfferedModelsSerializer(serializers.Serializer):
    results = OfferedModelSerializer(many=True)
    next = serializers.URLField(allow_null=True)


class OfferedModelsView(views.APIView):
    """The models that any account may use."""

    serializer_class = OfferedModelsSerializer

    def get(self, request: Request) -> Response:
        routes, results = load_routes(), []
        listed_models: list[ListedModel | None] = list(routes.offered)
        if routes.uses_starter:
            listed_models.append(None)
        for listed_model in listed_models:
            model = build_model(listed_model)
            results.append(
                {
                    "connection": listed_model.connection_id if listed_model else None,
                    "name": model.name,
                    "host": model.host,
                    "context_tokens": model.context_tokens,
                    "roles": [role for role in Role.values if routes.get_model(role) == model],
                }
            )
        return Response({"results": results, "next": None})
