"""API routes for published chapters and their derived data."""

from typing import Any

from asgiref.sync import async_to_sync
from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from conversations.events import build_sse_response
from memoryproject.core.errors import ApplicationError

from .. import queries
from ..actions import chapters, stories, structure
from ..actions.ledger import correct_entry, drop_corrections
from ..continuity.checking import check_chapter
from ..continuity.flags import load_flags
from ..editor import suggestions
from ..ledger.entries import ChapterLedger
from ..models import Chapter, Feedback, Revision
from ..recall.preview import get_continuity_data
from .nested import StoryNestedViewSet
from .serializers import (
    ContinuitySerializer,
    StoryChapterSerializer,
    StoryCheckSerializer,
    StoryFeedbackSerializer,
    StoryFlagsSerializer,
    StoryMoveSerializer,
    StoryRevisionSerializer,
    StorySplitSerializer,
    StoryVersionSerializer,
    StoryVersionsSerializer,
    SuggestionResultSerializer,
    SuggestionSerializer,
)

OBJECT = OpenApiTypes.OBJECT
accepted_schema = extend_schema(request=None, responses={202: None})
no_content_schema = extend_schema(responses={204: None})


def _respond_or_404(data: Any, name: str, step_error: str) -> Response:
    if data is None:
        raise NotFound(f"This chapter has no {name}. {step_error}".strip())
    return Response(data)


class ChapterViewSet(StoryNestedViewSet):
    """Published chapters. Changing one's text rebuilds its ledger entry and marks later ones with `needs_look`."""

    queryset = Chapter.objects.filter_published().defer("versions")
    serializer_class = StoryChapterSerializer
    lookup_field = "number"
    lookup_value_regex = r"\d{1,9}"
    ordering = ["number"]

    def get_queryset(self) -> QuerySet:
        return super().get_queryset().with_ledger_state()  # type: ignore[attr-defined]

    def create(self, request: Request, story_id: str) -> Response:
        """Adds your own text as the next chapter."""
        story, body = self.story, self.validate_body()
        return self.build_response(chapters.add_chapter(story, body["content"], body.get("title", "")), 201)

    def partial_update(self, request: Request, **_: str) -> Response:
        return self.build_response(chapters.edit_chapter(self.get_object(), **self.validate_body()))

    def destroy(self, request: Request, **_: str) -> Response:
        structure.delete_chapter(self.get_object())
        return Response(status=204)

    @accepted_schema
    @action(detail=True, methods=["post"], url_path="regenerate")
    def regenerate_chapter(self, request: Request, number: str, **_: str) -> Response:
        """Generates the chapter again, or restarts an unpublished draft. The old text stays until it is replaced."""
        chapters.regenerate_chapter(get_object_or_404(self.story.chapters, number=number))
        return Response(status=202)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="merge")
    def merge_chapter(self, request: Request, **_: str) -> Response:
        """Merges the next chapter into this one."""
        return self.build_response(structure.merge_with_next(self.get_object()))

    @extend_schema(request=StorySplitSerializer, responses={201: StoryChapterSerializer})
    @action(detail=True, methods=["post"], url_path="split")
    def split_chapter(self, request: Request, **_: str) -> Response:
        """Splits the chapter in two."""
        new_chapter = structure.split_chapter(self.get_object(), **self.validate_body(StorySplitSerializer))
        return self.build_response(new_chapter, 201)

    @extend_schema(request=StoryMoveSerializer)
    @action(detail=True, methods=["post"], url_path="move")
    def move_chapter(self, request: Request, **_: str) -> Response:
        """Moves the chapter to number `to`, and rebuilds the ledger entry of each renumbered chapter."""
        return self.build_response(structure.move_chapter(self.get_object(), **self.validate_body(StoryMoveSerializer)))

    @extend_schema(responses=ContinuitySerializer)
    @action(detail=True, url_path="continuity")
    def get_continuity(self, request: Request, number: str, **_: str) -> Response:
        """Returns the continuity block for writing this chapter. The chapter need not exist yet."""
        if not (data := get_continuity_data(self.story, int(number))):
            raise NotFound("This story has no such chapter.")
        return Response(ContinuitySerializer(data).data)

    @extend_schema(responses=OBJECT)
    @action(detail=True, url_path="ledger")
    def get_ledger(self, request: Request, **_: str) -> Response:
        """Returns the ChapterLedger fields, with `callback_bank`, `secrets` and `tensions` as of the chapter's end."""
        chapter = self.get_object()
        return _respond_or_404(queries.get_ledger_data(chapter), "ledger entry", chapter.ledger_error)

    @extend_schema(request=ChapterLedger, responses=OBJECT)
    @get_ledger.mapping.patch
    def correct_ledger(self, request: Request, **_: str) -> Response:
        """Corrects the ledger entry with a JSON merge patch, which persists across rebuilds. Null removes a key."""
        chapter = self.get_object()
        if type(request.data) is not dict:
            raise ApplicationError("Send the correction as a JSON object.", code="validation_failed")
        current_data = queries.get_ledger_data(chapter) or {}
        derived_keys = current_data.keys() - ChapterLedger.model_fields
        ignored_keys = {key for key in derived_keys if request.data.get(key) == current_data[key]}
        correct_entry(chapter, {key: value for key, value in request.data.items() if key not in ignored_keys})
        return Response(queries.get_ledger_data(chapter))

    @accepted_schema
    @get_ledger.mapping.post
    def rebuild_ledger(self, request: Request, **_: str) -> Response:
        """Rebuilds the ledger entry from the chapter's text."""
        chapters.rebuild_entry(self.get_object())
        return Response(status=202)

    @no_content_schema
    @action(detail=True, methods=["delete"], url_path="ledger/corrections")
    def drop_corrections(self, request: Request, **_: str) -> Response:
        """Deletes your corrections to the ledger entry."""
        drop_corrections(self.get_object())
        return Response(status=204)

    @extend_schema(responses=OBJECT)
    @action(detail=True, url_path="review")
    def get_review(self, request: Request, **_: str) -> Response:
        """Returns the voice review, including `voice_checks`, `relationship_dynamics` and `overall_assessment`."""
        chapter = self.get_object()
        review = queries.get_voice_review_data(chapter)
        data = review and review | {"continuity_flags": load_flags(chapter)}
        return _respond_or_404(data, "voice review", chapter.review_error)

    @accepted_schema
    @get_review.mapping.post
    def review_again(self, request: Request, **_: str) -> Response:
        """Queues the voice and quality reviews. Text that you wrote is never revised."""
        chapters.review_chapter(self.get_object())
        return Response(status=202)

    @extend_schema(responses=OBJECT)
    @action(detail=True, url_path="quality")
    def get_quality(self, request: Request, **_: str) -> Response:
        """Returns the quality review as `{score, scores, assessment}`. Scores range from 0 to 10."""
        chapter = self.get_object()
        return _respond_or_404(queries.get_quality_review_data(chapter), "quality review", chapter.review_error)

    @extend_schema(responses=StoryFlagsSerializer)
    @action(detail=True, url_path="check")
    def list_flags(self, request: Request, **_: str) -> Response:
        """Lists the continuity flags from the last check or voice review."""
        return Response({"results": load_flags(self.get_object()), "next": None})

    @extend_schema(request=StoryCheckSerializer, responses=StoryFlagsSerializer)
    @list_flags.mapping.post
    def check_continuity(self, request: Request, number: str, **_: str) -> Response:
        """Checks the chapter against the book before it, and waits for the model. With `content`, it may be new."""
        chapter = queries.get_editable_chapter(self.story, int(number))
        return Response({"results": check_chapter(chapter, **self.validate_body(StoryCheckSerializer)), "next": None})

    @extend_schema(request=SuggestionSerializer, responses=SuggestionResultSerializer)
    @action(detail=True, methods=["post"], url_path="suggest")
    def suggest_text(self, request: Request, number: str, **_: str) -> HttpResponseBase:
        """Suggests text for a written chapter or the next one, and changes nothing.

        With `stream`, the response is server-sent events: any number of `delta` (`{text}`), then `done` or `error`.
        """
        chapter = queries.get_editable_chapter(self.story, int(number))
        body = self.validate_body(SuggestionSerializer)
        is_streamed = body.pop("stream")
        events = suggestions.start_suggestion(chapter, suggestions.SuggestionRequest(**body))
        if is_streamed:
            return build_sse_response(suggestions.format_events(events))
        return Response(async_to_sync(suggestions.wait_for_result)(events))

    @extend_schema(responses=StoryRevisionSerializer)
    @action(detail=True, url_path="revision")
    def get_revision(self, request: Request, **_: str) -> Response:
        """Returns the text before the revision, and each replacement as `{find, replace, reason, outcome}`."""
        return Response(StoryRevisionSerializer(get_object_or_404(Revision, chapter=self.get_object())).data)

    @no_content_schema
    @get_revision.mapping.delete
    def undo_revision(self, request: Request, **_: str) -> Response:
        """Undoes the revision."""
        chapters.undo_revision(self.get_object())
        return Response(status=204)

    @extend_schema(responses=StoryVersionsSerializer)
    @action(detail=True, url_path="versions")
    def list_versions(self, request: Request, **_: str) -> Response:
        """Lists the chapter's earlier texts, newest first."""
        return Response({"results": self.get_object().versions, "next": None})

    @extend_schema(request=StoryVersionSerializer)
    @list_versions.mapping.post
    def restore_version(self, request: Request, **_: str) -> Response:
        """Restores the version with this `id`, and stores the replaced text as a new version."""
        chapter, body = self.get_object(), self.validate_body(StoryVersionSerializer)
        return self.build_response(chapters.restore_version(chapter, body["id"]))

    @no_content_schema
    @list_versions.mapping.delete
    def delete_versions(self, request: Request, **_: str) -> Response:
        """Deletes all the earlier versions."""
        chapters.delete_versions(self.get_object())
        return Response(status=204)

    @extend_schema(responses=StoryFeedbackSerializer)
    @action(detail=True, url_path="feedback")
    def get_feedback(self, request: Request, **_: str) -> Response:
        """Returns the reader's ratings at the checkpoint after this chapter."""
        return Response(StoryFeedbackSerializer(get_object_or_404(Feedback, chapter=self.get_object())).data)

    @extend_schema(request=StoryFeedbackSerializer, responses=StoryFeedbackSerializer)
    @get_feedback.mapping.put
    def save_feedback(self, request: Request, **_: str) -> Response:
        """Sets the reader's ratings at this checkpoint."""
        feedback = stories.save_feedback(self.get_object(), **self.validate_body(StoryFeedbackSerializer))
        return Response(StoryFeedbackSerializer(feedback).data)

    @no_content_schema
    @get_feedback.mapping.delete
    def delete_feedback(self, request: Request, **_: str) -> Response:
        """Deletes the reader's ratings."""
        stories.delete_feedback(self.get_object())
        return Response(status=204)
