from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, mixins, serializers, views, viewsets
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from memoryproject.core.api import validate_request

from . import actions
from .erasure import erase_own_account
from .export import build_export_response
from .forms import get_time_zone_choices
from .models import ErasureReceipt, Scope, Token, User


class OwnedViewSet(viewsets.GenericViewSet):
    """Restricts `queryset` to the requesting account's rows, so that any other id is a 404."""

    lookup_value_regex = r"\d{1,18}"

    def get_queryset(self) -> QuerySet:
        return super().get_queryset().for_user(self.request.user)  # type: ignore[attr-defined]


class OwnedField(serializers.PrimaryKeyRelatedField):
    """A primary key in a request body, restricted to the requesting account's rows."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(pk_field=serializers.IntegerField(), **kwargs)

    def get_queryset(self) -> QuerySet:
        return super().get_queryset().for_user(self.context["request"].user)  # type: ignore[union-attr]

    def fail(self, key: str, **kwargs: Any) -> Any:
        if key == "does_not_exist":
            raise NotFound(f"{self.field_name or self.parent.field_name}: you have none with this id.")
        super().fail(key, **kwargs)


class AccountSerializer(serializers.ModelSerializer):
    name = serializers.CharField(source="first_name", max_length=150, allow_blank=True, required=False)

    class Meta:
        model = User
        fields = ["username", "name", "time_zone", "learning_paused", "is_staff"]
        read_only_fields = ["username", "is_staff"]

    def validate_time_zone(self, zone: str) -> str:
        if zone not in dict(get_time_zone_choices()):
            raise serializers.ValidationError("Use an IANA name, such as Europe/Berlin.")
        return zone


class ConfirmationSerializer(serializers.Serializer):
    confirm = serializers.CharField(help_text="The account's user name.")


class ReceiptSerializer(serializers.ModelSerializer):
    rows = serializers.JSONField(source="row_counts", help_text="The number of deleted rows by table.")
    files = serializers.IntegerField(source="file_count", help_text="The number of deleted uploads.")

    class Meta:
        model = ErasureReceipt
        fields = ["id", "erased_at", "rows", "files"]


class AccountView(generics.RetrieveUpdateAPIView):
    """The signed-in account."""

    serializer_class = AccountSerializer
    http_method_names = ["get", "patch", "delete"]

    def get_object(self) -> Any:
        return self.request.user

    @extend_schema(
        parameters=[OpenApiParameter("confirm", str, description="For clients that cannot send a body with DELETE.")],
        responses={200: ReceiptSerializer},
    )
    def delete(self, request: Request) -> Response:
        """Erase the account and all its data, synchronously. Requires `{"confirm": USERNAME}`."""
        confirmation = validate_request(ConfirmationSerializer, request, request.data or request.query_params)
        receipt = erase_own_account(self.get_object(), confirmation.validated_data["confirm"])
        return Response(ReceiptSerializer(receipt).data)


class ExportView(views.APIView):
    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def get(self, request: Request) -> FileResponse:
        """Export all of the account's data as a ZIP, which `POST /api/imports` accepts on another server."""
        return build_export_response(request.user)  # type: ignore[arg-type]


class TokenSerializer(serializers.ModelSerializer):
    token = serializers.CharField(read_only=True, help_text="Given once, when the token is made.")
    scopes = serializers.ListField(
        child=serializers.ChoiceField(Scope.values),
        allow_empty=False,
        required=False,
        help_text="What the token may do. The default is `all`.",
    )
    serializer_related_field = OwnedField

    class Meta:
        model = Token
        fields = ["id", "name", "token", "scopes", "character", "project", "created_at", "last_used_on"]

    def validate_scopes(self, scopes: list[str]) -> list[str]:
        return list(dict.fromkeys(scopes))

    def create(self, validated_data: dict[str, Any]) -> Token:
        token, secret = actions.issue_token(self.context["request"].user, **validated_data)
        token.token = secret  # type: ignore[attr-defined]
        return token


class TokenViewSet(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, OwnedViewSet):
    """API tokens. Deleting one revokes it at once."""

    queryset = Token.objects.all()
    serializer_class = TokenSerializer
