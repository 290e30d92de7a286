from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework.fields import BooleanField
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from characters.models import Character
from memoryproject.core.api import validate_request
from memoryproject.core.database import call_and_release_connection, release_connection
from memoryproject.core.errors import ApplicationError, NotFoundError
from memoryproject.core.text import sanitize_text
from memoryproject.llm.limits import consume_reply_quota
from usermemory.service import OwnerMemoryService

from . import actions, jobs, serializers
from .models import DiarySchedule, Entry

MAX_BATCH_THREADS = 8
tag_as_diary = extend_schema(tags=["diary"])


def _get_character(request: Request, pk: int) -> Character:
    return get_object_or_404(Character.objects.for_user(request.user), pk=pk)


def _list_entries(request: Any, character_id: int) -> QuerySet[Entry]:
    return OwnerMemoryService(request.user).list_diary_entries().filter(character=_get_character(request, character_id))


def _get_entry(request: Request, pk: int, key: str) -> Entry:
    if entry := _list_entries(request, pk).filter(key=sanitize_text(key)).first():
        return entry
    try:
        UUID(key)
    except ValueError:
        raise ApplicationError("That is not the id of a diary entry.", code="validation_failed") from None
    raise NotFoundError("This character has no such diary entry.")


def _build_entry_response(entry: Entry) -> Response:
    return Response(serializers.EntryAnswerSerializer({"memory": entry}).data)


def _write_entry(character: Character, data: dict[str, Any], name: str) -> Entry:
    consume_reply_quota(character.owner_id)
    if "conversation" in data:
        return actions.write_entry(character, data["conversation"], data["size"], data["whole"])
    return actions.write_entry_from_lines(character, data["lines"], data["size"], name)


@tag_as_diary
class EntriesView(APIView):
    @extend_schema(
        responses=serializers.EntryListSerializer, parameters=[OpenApiParameter("q")], operation_id="diary_list"
    )
    def get(self, request: Request, pk: int) -> Response:
        """The character's diary, newest first."""
        query = sanitize_text(request.query_params.get("q", ""))
        entries = _list_entries(request, pk).exclude_end_users(request.user).filter(content__icontains=query)  # type: ignore[attr-defined]
        return Response(serializers.EntryListSerializer({"memories": entries}).data)

    @extend_schema(request=serializers.NewEntrySerializer, responses=serializers.EntryAnswerSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Has the character write an entry, and answers when it is done. If the model fails, that is a 502."""
        character, data = (
            _get_character(request, pk),
            validate_request(serializers.NewEntrySerializer, request).validated_data,
        )
        if "content" in data:
            return _build_entry_response(actions.add_entry(character, data["content"]))
        return _build_entry_response(_write_entry(character, data, data.get("characterName", "")))


@tag_as_diary
class EntryView(APIView):
    @extend_schema(request=serializers.ChangeEntrySerializer, responses=serializers.EntryAnswerSerializer)
    def patch(self, request: Request, pk: int, key: str) -> Response:
        """Changes the text and keeps the date, or keeps an entry whose source has changed."""
        entry, data = (
            _get_entry(request, pk, key),
            validate_request(serializers.ChangeEntrySerializer, request).validated_data,
        )
        entry = actions.edit_entry(entry, data["content"]) if "content" in data else actions.keep_entry(entry)
        return _build_entry_response(entry)

    @extend_schema(responses={200: inline_serializer("DiaryEntryDeleted", {"success": BooleanField()})})
    def delete(self, request: Request, pk: int, key: str) -> Response:
        """Deletes the entry."""
        entry = _get_entry(request, pk, key)
        OwnerMemoryService(entry.owner).forget_memory("diary", entry.pk)
        return Response({"success": True})


@tag_as_diary
class RewriteView(APIView):
    @extend_schema(request=serializers.RewriteSerializer, responses=serializers.EntryAnswerSerializer)
    def post(self, request: Request, pk: int, key: str) -> Response:
        """Writes the entry again from the current text of its messages. It keeps its id and date."""
        entry, data = (
            _get_entry(request, pk, key),
            validate_request(serializers.RewriteSerializer, request).validated_data,
        )
        consume_reply_quota(entry.owner_id)
        return _build_entry_response(actions.rewrite_entry(entry, data.get("size", "")))


@tag_as_diary
class BatchView(APIView):
    @extend_schema(request=serializers.BatchSerializer, responses=serializers.BatchAnswerSerializer)
    def post(self, request: Request) -> Response:
        """Each character writes its own entry, at once. If only some fail, the answer is a 200 with `errors`."""
        data = validate_request(serializers.BatchSerializer, request).validated_data
        member_ids = data["conversation"].character_ids if "conversation" in data else []
        names = {item["id"]: item["name"] for item in data.get("characters", [])} or {str(pk): "" for pk in member_ids}
        if not names:
            raise ApplicationError("Give `characters`, or a `conversation` that has some.", code="validation_failed")
        character_ids = [pk for pk in names if pk.isdecimal()]
        characters = {str(row.pk): row for row in Character.objects.for_user(request.user).filter(pk__in=character_ids)}

        def try_write_entry(pk: str) -> dict[str, Any]:
            if pk not in characters:
                return {
                    "character": pk,
                    "characterName": names[pk],
                    "error": NotFoundError("You have no such character."),
                }
            result = {"character": pk, "characterName": names[pk] or characters[pk].name}
            try:
                return result | {"memory": call_and_release_connection(_write_entry, characters[pk], data, names[pk])}
            except ApplicationError as error:
                return result | {"error": error}

        release_connection()
        with ThreadPoolExecutor(MAX_BATCH_THREADS) as executor:
            results = list(executor.map(try_write_entry, names))
        written = [result for result in results if "memory" in result]
        failed = [result for result in results if "error" in result]
        body = serializers.BatchAnswerSerializer({"memories": written, "errors": failed}).data
        if written:
            return Response(body)
        return Response({**body, **failed[0]["error"].build_body()}, failed[0]["error"].status)


@tag_as_diary
class DiaryScheduleView(APIView):
    """Automatic entries, which are off until `every` is set."""

    serializer_class = serializers.DiaryScheduleSerializer

    def get(self, request: Request, pk: int) -> Response:
        schedule = DiarySchedule.objects.filter(character=_get_character(request, pk)).first()
        return Response({"success": True, **serializers.DiaryScheduleSerializer(schedule or {"every": None}).data})

    def put(self, request: Request, pk: int) -> Response:
        character = _get_character(request, pk)
        jobs.set_diary_schedule(
            character, **validate_request(serializers.DiaryScheduleSerializer, request).validated_data
        )
        return self.get(request, pk)
