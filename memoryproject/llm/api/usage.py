from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, views
from rest_framework.response import Response

from memoryproject.accounts.api import OwnedViewSet
from memoryproject.core.api import validate_request

from ..models import Usage
from ..report import build_usage_report


class PeriodSerializer(serializers.Serializer):
    days = serializers.IntegerField(default=30, min_value=1, max_value=366)


class UsageLineSerializer(serializers.Serializer):
    purpose = serializers.CharField()
    calls = serializers.IntegerField()
    input_tokens = serializers.IntegerField()
    cached_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    cost = serializers.FloatField(help_text="Dollars.")


class UsageDaySerializer(UsageLineSerializer):
    day = serializers.DateField()


class UsageReportSerializer(serializers.Serializer):
    first_day = serializers.DateField()
    last_day = serializers.DateField()
    total = UsageLineSerializer()
    memory_share = serializers.FloatField(allow_null=True, help_text="Of the cost, from 0 to 1.")
    cache_hit_rate = serializers.FloatField(allow_null=True, help_text="Of the replies' input tokens, from 0 to 1.")
    spent_today = serializers.FloatField()
    daily_cost_cap = serializers.FloatField(allow_null=True)
    by_purpose = UsageLineSerializer(many=True)
    by_day = UsageDaySerializer(many=True)


class UsageView(views.APIView):
    """The account's model calls, summed by UTC day and purpose."""

    @extend_schema(parameters=[PeriodSerializer], responses=UsageReportSerializer)
    def get(self, request: Any) -> Response:
        serializer = validate_request(PeriodSerializer, request, request.query_params)
        report = build_usage_report(request.user.pk, serializer.validated_data["days"])
        return Response(UsageReportSerializer(report).data)


class CallSerializer(serializers.ModelSerializer):
    cost = serializers.FloatField(help_text="Dollars.")

    class Meta:
        model = Usage
        exclude = ["owner"]


class CallViewSet(mixins.ListModelMixin, OwnedViewSet):
    """The account's model calls, newest first. Prompts and responses are not stored."""

    queryset = Usage.objects.all()
    serializer_class = CallSerializer
    ordering = ["-created_at"]
