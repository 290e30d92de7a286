from collections.abc import Iterable
from math import isnan
from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from characters.models import Character
from conversations.models import Conversation, Message
from conversations.projects.models import Project
from conversations.projects.requests import ProjectSelector, get_request_project
from conversations.witnesses import ASSISTANT_WITNESS
from memoryproject.accounts.api import OwnedField, OwnedViewSet
from memoryproject.core.api import validate_request
from usermemory.learning.api import (
    ID_RANGE,
    DataPagination,
    DoneSerializer,
    build_data_response,
    build_message_response,
)
from usermemory.recall.api.memory import build_envelope_serializer
from usermemory.service import MemoryService, OwnerMemoryService

from . import actions, listing
from .dates import DATE_FIELDS, validate_partial_date
from .models import Fact
from .states import FactState


class PartialDateField(serializers.CharField):
    """A day, month or year in ISO 8601. It is stored as "" and shown as null when it is not known."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            required=False, allow_null=True, allow_blank=True, validators=[validate_partial_date], **options
        )

    def run_validation(self, *args: Any) -> str:
        return super().run_validation(*args) or ""

    def to_representation(self, value: str) -> Any:
        return value or None


class FactSerializer(serializers.ModelSerializer):
    event_date = PartialDateField(help_text="When it happened or will happen: `2026-03-09`, `2026-03` or `2026`.")
    valid_from = PartialDateField(help_text="When it became true.")
    valid_until = PartialDateField(help_text="When it stopped being true: as stated, or when a newer fact began.")
    due_date = PartialDateField(help_text="When a plan or promise is due.")
    closed = serializers.BooleanField(required=False, help_text="The plan or promise is done or dropped.")
    closed_on = PartialDateField(read_only=True)
    closed_by_id = serializers.IntegerField(read_only=True, allow_null=True, help_text="The fact that closed it.")
    superseded_by_id = serializers.IntegerField(read_only=True, allow_null=True, help_text="The fact that replaced it.")
    importance = serializers.FloatField(min_value=0, max_value=1, required=False)
    related_message_id = serializers.IntegerField(
        source="reply_id", read_only=True, allow_null=True, help_text="The turn's reply."
    )
    quoted_message_id = serializers.IntegerField(source="quoted_id", read_only=True, allow_null=True)
    conversation_id = serializers.IntegerField(read_only=True, allow_null=True)
    project = serializers.IntegerField(source="project_id", read_only=True, allow_null=True)
    witnesses = serializers.ListField(
        child=serializers.IntegerField(), read_only=True, help_text="Ids of characters; 0 is the assistant."
    )
    hidden = serializers.SerializerMethodField(help_text="A newer fact repeats or contradicts it.")

    class Meta:
        model = Fact
        read_only_fields = ["author", "saved_by", "verbatim", "quote", "said_at", "last_accessed"]
        fields = [
            *["id", "content", "type", "tags", "importance", "pinned", "hidden", "witnesses", *read_only_fields],
            *["related_message_id", "quoted_message_id", "conversation_id", "project"],
            *[*DATE_FIELDS, "closed", "closed_on", "closed_by_id", "superseded_by_id"],
        ]

    def to_representation(self, state: FactState) -> dict[str, Any]:
        return super().to_representation(state.fact) | {
            "valid_until": state.valid_until or None,
            "closed": bool(state.closed_on),
            "closed_on": state.closed_on or None,
            "closed_by_id": state.closed_by and state.closed_by.pk,
            "superseded_by_id": state.superseded_by and state.superseded_by.pk,
        }

    def validate_importance(self, importance: float) -> float:
        if isnan(importance):
            raise serializers.ValidationError("Give a number from 0 to 1.")
        return importance

    def get_hidden(self, fact: Fact) -> bool:
        return fact.pk in self.context["hidden"]


class NewFactSerializer(FactSerializer):
    closed = serializers.BooleanField(read_only=True)
    character = OwnedField(
        queryset=Character.objects.all(),
        required=False,
        allow_null=True,
        write_only=True,
        help_text="Who knows it. By default, the assistant.",
    )

    class Meta(FactSerializer.Meta):
        fields = [*FactSerializer.Meta.fields, "character"]


class FilterSerializer(serializers.Serializer):
    message = serializers.IntegerField(
        required=False, help_text="A reply: its turn's facts, hidden ones too.", **ID_RANGE
    )
    conversation = serializers.IntegerField(required=False, **ID_RANGE)
    character = serializers.IntegerField(required=False, help_text="A witness; 0 is the assistant.", **ID_RANGE)
    type = serializers.ChoiceField(Fact.Type.values, required=False)
    tag = serializers.CharField(required=False)
    q = serializers.CharField(required=False, help_text="Text in the content.")
    after = serializers.DateField(required=False, help_text="The first day of a period that its date is in.")
    before = serializers.DateField(required=False, help_text="The last day of that period.")
    open = serializers.BooleanField(default=False, help_text="Only the plans and promises that are not closed.")
    include_superseded = serializers.BooleanField(default=False, help_text="Also the facts that were true once.")
    include_hidden = serializers.BooleanField(default=False, help_text="Also those, the repeated and the corrected.")


class FactQuestionSerializer(serializers.Serializer):
    q = serializers.CharField(help_text="Words, or a question.")
    limit = serializers.IntegerField(default=10, min_value=1, max_value=100)


FACT_RESPONSE = build_envelope_serializer("OneFact", FactSerializer())


def _serialize_facts(memory: MemoryService, facts: Iterable[Fact]) -> Any:
    states: Any = memory.resolve_fact_states(facts)
    return FactSerializer(states, many=True, context={"hidden": memory.hidden_fact_ids}).data


class FactViewSet(OwnedViewSet):
    queryset = Fact.objects.all()
    serializer_class = FactSerializer
    pagination_class = DataPagination

    def get_queryset(self) -> Any:
        return OwnerMemoryService(self.request.user).list_facts(include_hidden=True)  # type: ignore[arg-type]

    @extend_schema(parameters=[FilterSerializer, ProjectSelector])
    def list(self, request: Any) -> Response:
        """Newest first."""
        filters = dict(validate_request(FilterSerializer, request, request.query_params).validated_data)
        for name, model in [("message", Message), ("conversation", Conversation), ("character", Character)]:
            if name in filters and (name, filters[name]) != ("character", ASSISTANT_WITNESS):
                get_object_or_404(model.objects.for_user(request.user).only("pk"), pk=filters[name])  # type: ignore[attr-defined]
        memory = MemoryService(request.user, get_request_project(request) or _find_filtered_project(filters))
        filters["include_hidden"] |= "message" in filters
        page = self.paginate_queryset(memory.filter_facts(**filters))
        return self.get_paginated_response(_serialize_facts(memory, page or []))

    @extend_schema(
        parameters=[FactQuestionSerializer, ProjectSelector],
        responses=build_envelope_serializer("FoundFacts", FactSerializer(many=True)),
    )
    @action(detail=False, pagination_class=None)
    def search(self, request: Any) -> Response:
        """Searches the facts by words and meaning. Best first, without those that are hidden."""
        parameters = validate_request(FactQuestionSerializer, request, request.query_params).validated_data
        memory = MemoryService(request.user, get_request_project(request))
        matches = memory.search_facts(parameters["q"], parameters["limit"])
        # By origin, because a match may be any of a fact's fork copies.
        origins = [match.fact.origin for match in matches]
        facts = listing.filter_facts(memory.list_facts(include_hidden=True)).filter(origin__in=origins)
        facts_by_origin = {fact.origin: fact for fact in facts}
        results = [facts_by_origin[origin] for origin in origins if origin in facts_by_origin]
        return build_data_response(_serialize_facts(memory, results))

    @extend_schema(request=NewFactSerializer, parameters=[ProjectSelector], responses={201: FACT_RESPONSE})
    def create(self, request: Any) -> Response:
        """Stores it as it is written, with no language model. Replies recall it when it bears on the turn."""
        fields = validate_request(NewFactSerializer, request).validated_data
        memory = MemoryService(request.user, get_request_project(request, create=True))
        return self.build_fact_response(memory.save_fact(**fields), 201)

    @extend_schema(responses=FACT_RESPONSE)
    def retrieve(self, request: Any, pk: str) -> Response:
        return self.build_fact_response(self.get_object())

    @extend_schema(responses=FACT_RESPONSE)
    def partial_update(self, request: Any, pk: str) -> Response:
        """An edited or pinned fact is never hidden or replaced, and outlives its message. Closing is no edit."""
        fact, serializer = self.get_object(), FactSerializer(data=request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        return self.build_fact_response(actions.update_fact(fact, **serializer.validated_data))

    @extend_schema(responses={200: DoneSerializer})
    def destroy(self, request: Any, pk: str) -> Response:
        """Forgets it for good. Its turn leaves recall, and the turn's other facts stay."""
        OwnerMemoryService(request.user).forget_memory("fact", int(pk))
        return build_message_response("Fact forgotten")

    def build_fact_response(self, fact: Fact, status: int = 200) -> Response:
        [data] = _serialize_facts(MemoryService(fact.owner, fact.project), [fact])
        return build_data_response(data, status)


def _find_filtered_project(filters: dict[str, Any]) -> Project | None:
    """Return the project of the chat or message that `filters` name by id."""
    lookups = [("pk", filters.get("conversation")), ("messages", filters.get("message"))]
    conditions = {lookup: pk for lookup, pk in lookups if pk is not None}
    chat = Conversation.objects.filter(**conditions).first() if conditions else None
    return chat.project if chat else None
