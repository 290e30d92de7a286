from typing import Any, Self

from django.conf import settings
from django.contrib.postgres.expressions import ArraySubquery
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Exists, F, OuterRef, Q, Subquery, Value
from django.db.models.functions import Collate, JSONObject, Left, StrIndex, Upper
from django.db.models.lookups import IsNull
from django.urls import reverse
from django.utils import timezone
from django.utils.functional import cached_property
from django.utils.text import Truncator

from characters.models import Character, Lorebook, Persona, Preset
from memoryproject.accounts.models import OwnedQuerySet, User
from memoryproject.core.bulk import build_id_subquery
from memoryproject.core.jobs.models import JobQuerySet, JobState
from memoryproject.llm.routing import resolve_model

from .projects.models import UNSTORED_ID, PartitionedQuerySet, Project, ProjectRow
from .witnesses import ASSISTANT_WITNESS, VisibilityScope, WitnessedQuerySet, get_witness_id


class UndeletedManager[Row: models.Model](models.Manager[Row]):
    """Excludes the soft-deleted rows that a worker has yet to purge."""

    def get_queryset(self) -> models.QuerySet[Row]:
        return super().get_queryset().filter(deleted=False)


class ConversationQuerySet(PartitionedQuerySet["Conversation"]):
    def exclude_end_users(self, owner: Any) -> Self:
        return self.for_user(owner).filter(has_end_user=False)

    def list_in_project(self, owner: Any, project: Project | None) -> Self:
        """Return the chats of `project` or, without one, all chats but those of end users."""
        return self.filter(project=project.pk) if project else self.exclude_end_users(owner)

    def with_labels(self) -> Self:
        """Annotate the text that `label` falls back to, which avoids one query per untitled chat."""
        return self.annotate(opening=Subquery(_filter_opening_texts(OuterRef("pk"))[:1]))

    def with_member_summaries(self) -> Self:
        """Annotate the data for `member_summaries`. For a page of chats, a prefetch is several times slower."""
        members = Member.objects.filter(conversation=OuterRef("pk")).order_by("id")
        summary = JSONObject(id="character", name="character__name", thumbnail="character__thumbnail")
        return self.annotate(member_data=ArraySubquery(members.values(summary=summary)))

    def with_member(self, character_id: int | None) -> Self:
        return self if character_id is None else self.filter(members__character=character_id)

    def filter_by_search(self, owner: User, text: str, character_id: int | None = None) -> Self:
        chats = self.with_member(character_id)
        if not text:
            return chats
        # Fetch the ids now, or the paginator would run the search twice: for the count and for the page.
        return chats.filter(
            Q(title__icontains=text) | Q(pk__in=build_id_subquery(chats.find_ids_by_message(owner, text)))
        )

    def find_ids_by_message(self, owner: User, text: str) -> models.QuerySet:
        """Return the ids of the chats with a message that contains `text`. A sample selects the faster query."""
        matches = Message.objects.containing_text(text)
        sample = {
            "conversation__in": build_id_subquery(self.order_by("?").values_list("pk", flat=True)[:40]),
            "position__lt": 10,
        }
        is_rare = matches.filter(**sample).count() < Message.objects.filter(**sample).count() / 10
        # This query reads all the account's versions, and most of those would be its end users'.
        if is_rare and not Project.objects.for_user(owner).exclude(end_user="").exists():
            return matches.filter(owner=owner, current__owner=owner).values_list("conversation", flat=True).distinct()
        first_match = matches.filter(conversation=OuterRef("pk")).order_by("position").values("pk")[:1]
        return self.filter(IsNull(Subquery(first_match), False)).values_list("pk", flat=True)


ConversationManager = UndeletedManager.from_queryset(ConversationQuerySet)


class Conversation(ProjectRow):
    class Order(models.TextChoices):
        MENTION = "mention", "Whoever you mention, or else the next in turn"
        TURN = "turn", "The next in turn"
        ALL = "all", "Everyone, in order"
        MANUAL = "hand", "Nobody, until you pick someone"

    FORK_INHERITED_FIELDS = [
        "family",
        "project",
        "isolated",
        "include_memory",
        "order",
        "preset_id",
        "connection_id",
        "model",
        "persona_id",
        "note",
        "note_depth",
    ]

    owner = models.ForeignKey(User, models.CASCADE, related_name="conversations", db_index=False)
    title = models.CharField(max_length=200, blank=True)
    title_source = models.ForeignKey(
        "Version", models.SET_NULL, null=True, related_name="+", help_text="Set while the title is automatic."
    )
    characters = models.ManyToManyField(Character, through="Member", related_name="conversations")
    order = models.CharField("who answers", max_length=7, choices=Order, default=Order.MENTION)
    preset = models.ForeignKey(Preset, models.SET_NULL, null=True, blank=True, related_name="+")
    model = models.CharField(
        max_length=200, blank=True, help_text="An offered model to write its replies. Empty means the usual one."
    )
    connection_id = models.BigIntegerField(null=True, blank=True, help_text="Tells models of the same name apart.")
    persona = models.ForeignKey(Persona, models.SET_NULL, null=True, blank=True, related_name="+")
    lorebooks = models.ManyToManyField(Lorebook, blank=True, related_name="conversations")
    note = models.TextField(
        "author's note",
        blank=True,
        max_length=20_000,
        help_text="A standing instruction, kept near the newest messages.",
    )
    note_depth = models.PositiveSmallIntegerField(
        "its depth",
        default=4,
        help_text="How many messages follow the note. At 0 it is last, which is best for the cache.",
    )
    remembers = models.BooleanField(default=True, help_text="False hides the whole chat from memory.")
    include_memory = models.BooleanField(
        default=True, db_default=True, help_text="False makes new turns neither read nor feed memory."
    )
    isolated = models.BooleanField("this chat only", default=False)
    family = models.UUIDField(null=True, help_text="Shared by a chat and its forks.")
    has_end_user = models.BooleanField(
        default=False, db_default=False, editable=False, help_text="Its project is named by a `user_id`."
    )
    client = models.CharField(
        max_length=100, blank=True, default="", db_default="", help_text="The other program that the chat was held in."
    )
    window_start = models.PositiveIntegerField(
        default=0, help_text="The position from which history enters the prompt."
    )
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    deleted = models.BooleanField(
        default=False, db_default=False, editable=False, help_text="A tombstone, which holds only deleted messages."
    )

    objects = ConversationManager()
    including_deleted = models.Manager()

    class Meta:
        indexes = [
            models.Index(fields=["owner", "-updated_at"], name="conversation_recent"),
            models.Index(fields=["owner", "-updated_at"], condition=Q(has_end_user=False), name="conversation_listed"),
            models.Index(fields=["owner"], condition=Q(partition=None), name="conversation_shared"),
            models.Index(
                fields=["owner", "partition"],
                condition=Q(remembers=False) | Q(isolated=True),
                name="conversation_closed",
            ),
            models.Index(fields=["family"], condition=Q(family__isnull=False), name="conversation_family"),
            models.Index(fields=["updated_at"], condition=Q(deleted=True), name="conversation_tombstone"),
        ]

    def __str__(self) -> str:
        # The admin logs this, and its log must hold no content.
        return f"Conversation {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("chat", args=[self.pk])

    def inherit_project(self) -> None:
        super().inherit_project()
        self.has_end_user = bool(self.project and self.project.end_user)

    def filter_forks(self) -> ConversationQuerySet:
        """Return the other conversations of this one's family, including the original."""
        family = Conversation.objects.filter(owner=self.owner_id, family=self.family, family__isnull=False)
        return family.exclude(pk=self.pk)

    def filter_history_for(self, speaker: Character | None, before: int | None = None) -> MessageQuerySet:
        return Message.objects.filter_history(self.pk, get_witness_id(speaker), before)

    def get_visibility_scope(
        self, speaker: Character | None, required_witnesses: list[int] | None = None
    ) -> VisibilityScope:
        knows_user = speaker is None or (speaker.knows_user and (not self.is_stored or self.members.count() == 1))
        witness, is_shared = get_witness_id(speaker), self.memory == "on"
        return VisibilityScope(
            self.owner_id, self.pk, self.family, witness, is_shared, knows_user, required_witnesses, self.partition_id
        )

    def get_last_speaker_id(self) -> int | None:
        replies = self.messages.filter(role=Message.Role.ASSISTANT).order_by("-position")
        return replies.values_list("current__speaker", flat=True).first()

    @cached_property
    def member_summaries(self) -> list[Character]:
        """Partial characters with only an id, name and thumbnail. Requires `with_member_summaries`."""
        return [Character(**fields) for fields in self.member_data]  # type: ignore[attr-defined]

    @property
    def is_stored(self) -> bool:
        return self.pk != UNSTORED_ID

    @property
    def character_ids(self) -> list[int]:
        return [member.character_id for member in self.members.all()]

    @property
    def memory(self) -> str:
        return "off" if not self.remembers else "chat" if self.isolated else "on"

    @memory.setter
    def memory(self, mode: str) -> None:
        self.remembers = mode != "off"
        if self.remembers:
            self.isolated = mode == "chat"

    @property
    def label(self) -> str:
        """The title, or else the start of the first user message. That is not copied, so it is deleted with it."""
        if self.title:
            return self.title
        opening = self.opening if hasattr(self, "opening") else _filter_opening_texts(self.pk).first()
        return Truncator(" ".join((opening or "").split())).chars(50, "…") or "New chat"


class Member(models.Model):
    """A current member of a conversation. Past membership is recorded in `Message.witnesses`."""

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="members", db_index=False)
    character = models.ForeignKey(Character, models.CASCADE, related_name="+")
    muted = models.BooleanField(default=False)

    owner_path = "conversation__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["conversation", "character"], name="member_once")]

    def __str__(self) -> str:
        return f"Member {self.pk}"


EXCLUDED_FROM_MEMORY = Q(forgotten=True) | Q(current__forgotten=True) | Q(current__withdrawn=True)


class MessageQuerySet(WitnessedQuerySet["Message"]):
    def filter_history(
        self, conversation_id: int, witness: int, before: int | None, required_witnesses: list[int] | None = None
    ) -> Self:
        """Keep the messages that the prompt of `witness` may contain, at positions less than `before`."""
        history = self.witnessed_in(conversation_id, witness).witnessed_by_all(required_witnesses).filter(hidden=False)
        return history if before is None else history.filter(position__lt=before)

    def with_versions(self) -> Self:
        return self.select_related("current").prefetch_related("versions")

    def containing_text(self, text: str) -> Self:
        # The C collation folds case several times faster, but only for ASCII.
        content = Collate("current__content", "C") if text.isascii() else F("current__content")
        # STRPOS uses a skip table, so it is faster than LIKE on long text.
        return self.alias(index=StrIndex(Upper(content), Upper(Value(text)))).filter(index__gt=0)

    def filter_rememberable(self) -> Self:
        """Keep the messages that memory may be derived from. Every memory job starts from this filter."""
        return self.filter(
            forgotten=False,
            hidden=False,
            role__in=[Message.Role.USER, Message.Role.ASSISTANT],
            current__status=Version.Status.COMPLETE,
            current__forgotten=False,
            current__withdrawn=False,
        )


MessageManager = UndeletedManager.from_queryset(MessageQuerySet)


class Message(models.Model):
    class Role(models.TextChoices):
        USER = "user"
        ASSISTANT = "assistant"
        SYSTEM = "system"

    owner = models.ForeignKey(User, models.CASCADE, related_name="messages", db_index=False)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="messages", db_index=False)
    position = models.PositiveIntegerField(help_text="Rises along the chat. Deleting leaves gaps.")
    role = models.CharField(max_length=9, choices=Role)
    # A message and its first version reference each other, so the constraint is deferred until commit.
    current = models.OneToOneField("Version", models.DO_NOTHING, related_name="current_of")
    witnesses = ArrayField(models.BigIntegerField())
    hidden = models.BooleanField(default=False)
    forgotten = models.BooleanField(default=False)
    send_key = models.CharField(max_length=100, blank=True, help_text="Makes a repeated send harmless.")
    created_at = models.DateTimeField(default=timezone.now)
    deleted = models.BooleanField(
        default=False, db_default=False, editable=False, help_text="Its text is blanked, and it awaits purging."
    )

    objects = MessageManager()
    including_deleted = models.Manager()  # noqa: DJ012  (ruff takes it for a field)

    class Meta:
        indexes = [models.Index(fields=["owner", "id"], name="message_account")]
        constraints = [
            models.UniqueConstraint(fields=["conversation", "position"], name="message_position"),
            models.UniqueConstraint(fields=["owner", "send_key"], condition=~Q(send_key=""), name="sent_once"),
        ]

    def __str__(self) -> str:
        return f"Message {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("message", args=[self.pk])

    def filter_self_and_later(self) -> MessageQuerySet:
        return Message.objects.filter(conversation=self.conversation_id, position__gte=self.position)

    @property
    def is_forgotten(self) -> bool:
        """Whether it was forgotten or created with memory off. A withdrawal does not count."""
        return self.forgotten or self.current.forgotten

    @property
    def is_withdrawn(self) -> bool:
        return self.current.withdrawn and self.current.streaming_in_id is None

    @property
    def is_excluded_from_memory(self) -> bool:
        return self.is_forgotten or self.is_withdrawn

    @property
    def is_witnessed_by_assistant(self) -> bool:
        return ASSISTANT_WITNESS in self.witnesses

    @property
    def has_multiple_witnesses(self) -> bool:
        return len(self.witnesses) > 1

    @property
    def current_index(self) -> int:
        return [version.pk for version in self.versions.all()].index(self.current_id)

    @property
    def displayed_version(self) -> Version:
        """The streaming version, if there is one, or else the current version."""
        return next((version for version in self.versions.all() if version.streaming_in_id), self.current)


class ToolStatus(models.TextChoices):
    RUNNING = "running"
    COMPLETE = "complete"
    STOPPED = "stopped"
    FAILED = "failed"


class Version(models.Model):
    """One text of a message. Once it has stopped streaming, that text never changes."""

    class Status(models.TextChoices):
        STREAMING = "streaming"
        COMPLETE = "complete"
        STOPPED = "stopped"
        FAILED = "failed"

    message = models.ForeignKey(Message, models.CASCADE, related_name="versions")
    # Denormalized from `message`, so that a text search reads only one account's versions.
    owner = models.ForeignKey(User, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    content = models.TextField(blank=True)
    status = models.CharField(max_length=9, choices=Status, default=Status.COMPLETE)
    speaker = models.ForeignKey(Character, models.SET_NULL, null=True, related_name="+", db_index=False)
    name = models.CharField(max_length=200, blank=True, help_text="The speaker's name at the time.")
    origin = models.UUIDField(null=True, help_text="Shared with the copies that forks made of this text.")
    edited = models.BooleanField(default=False, db_default=False, help_text="The user made it by editing another.")
    forgotten = models.BooleanField(
        default=False, help_text="It was written with memory off, or a copy was forgotten. Other versions are spared."
    )
    withdrawn = models.BooleanField(
        default=False,
        db_default=False,
        help_text="It has a withdrawal. While it streams: some text was removed since it began.",
    )
    dependencies = ArrayField(
        models.BigIntegerField(), null=True, help_text="A key for each source of the memories in its prompt."
    )
    generation = models.JSONField(null=True, help_text="How a model came to write it. Holds no text.")
    variables = models.JSONField(null=True, help_text="The chat variables that its macros set.")
    error = models.TextField(blank=True)
    streaming_in = models.ForeignKey(Conversation, models.CASCADE, null=True, related_name="+", db_index=False)
    saved_at = models.DateTimeField(default=timezone.now)

    owner_path = "message__owner"
    objects = OwnedQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["owner"], name="version_owner"),
            models.Index(fields=["saved_at"], condition=Q(generation__isnull=False), name="version_generated"),
            models.Index(fields=["speaker"], condition=Q(speaker__isnull=False), name="version_speaker"),
            models.Index(fields=["origin"], condition=Q(origin__isnull=False), name="version_origin"),
            models.Index(fields=["id"], condition=Q(variables__isnull=False), name="version_sets_variables"),
            models.Index(fields=["message"], condition=~Q(status="complete"), name="version_unfinished"),
            models.Index(
                fields=["owner"],
                condition=Q(generation__isnull=False, dependencies=None),
                name="version_unresolved",
            ),
            GinIndex(
                fields=["dependencies"],
                condition=Q(dependencies__isnull=False),
                fastupdate=False,
                name="version_dependencies",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["streaming_in"], condition=Q(streaming_in__isnull=False), name="one_stream_a_chat"
            ),
            models.CheckConstraint(
                condition=Q(status="streaming", streaming_in__isnull=False)
                | (~Q(status="streaming") & Q(streaming_in__isnull=True)),
                name="streaming_names_its_chat",
            ),
        ]

    def __str__(self) -> str:
        return f"Version {self.pk}"

    @property
    def memories(self) -> list[list[Any]]:
        """[source name, reference] for each memory that was in its prompt."""
        return (self.generation or {}).get("memories", [])

    @property
    def skipped_sources(self) -> list[str]:
        """The titles of the memory sources that failed or timed out."""
        return (self.generation or {}).get("left_out", [])

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        """The `name`, `status` and `result_count` of each tool call. One that outlasted the reply counts as stopped."""
        return [
            call | {"status": ToolStatus.STOPPED.value}
            if call["status"] == ToolStatus.RUNNING and self.status != self.Status.STREAMING
            else call
            for call in (self.generation or {}).get("tool_calls", [])
        ]

    @property
    def cut_off(self) -> bool:
        return (self.generation or {}).get("cut_off", False)

    @property
    def used_memory(self) -> bool:
        return (self.generation or {}).get("memory", True)


class Withdrawal(models.Model):
    """Keeps a version out of memory because it reveals removed text. It holds none of that text."""

    version = models.ForeignKey(Version, models.CASCADE, related_name="withdrawals")
    offsets = ArrayField(models.IntegerField(), help_text="The start and end of each revealing part of the version.")
    cause_message = models.ForeignKey(
        Message, models.SET_NULL, null=True, related_name="+", help_text="Its return to memory ends the withdrawal."
    )
    cause_conversation = models.ForeignKey(
        Conversation, models.SET_NULL, null=True, related_name="+", help_text="Reopening it ends the withdrawal."
    )
    doubtful = models.BooleanField(default=False, db_default=False, help_text="A model's review may lift it.")

    owner_path = "version__message__owner"
    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Withdrawal {self.pk}"


def _filter_opening_texts(conversation: int | OuterRef) -> models.QuerySet:
    messages = Message.objects.filter(conversation=conversation, role=Message.Role.USER, hidden=False)
    return messages.order_by("position").values_list(Left("current__content", 100), flat=True)


class TitleJobQuerySet(JobQuerySet["TitleJob"], OwnedQuerySet["TitleJob"]):  # type: ignore[override]
    job_type = "titles"


class TitleJob(JobState):
    """A pending automatic title. The transaction that stores the title deletes it."""

    conversation = models.OneToOneField(Conversation, models.CASCADE, primary_key=True, related_name="title_job")

    owner_path = "conversation__owner"
    objects = TitleJobQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Title job {self.pk}"


class ReviewJobQuerySet(JobQuerySet["ReviewJob"], OwnedQuerySet["ReviewJob"]):  # type: ignore[override]
    job_type = "reviews"
    queue_fields = ("version__owner",)

    def filter_pending(self) -> Self:
        """Return the jobs whose version only doubtful withdrawals keep out of memory, if a model may review it."""
        if not settings.MEMORY_ENABLED or not resolve_model("fast").writes_facts:
            return self.none()
        withdrawals = Withdrawal.objects.filter(version=OuterRef("version"))
        return self.filter(
            Exists(withdrawals.filter(doubtful=True)),
            ~Exists(withdrawals.filter(doubtful=False)),
            version__forgotten=False,
            version__current_of__forgotten=False,
            version__current_of__hidden=False,
            version__current_of__conversation__remembers=True,
            version__owner__learning_paused=False,
        )


class ReviewJob(JobState):
    """The review of a version that has had a doubtful withdrawal. The row outlasts the review, to hold its verdict."""

    version = models.OneToOneField(Version, models.CASCADE, primary_key=True, related_name="review_job")
    is_self_contained = models.BooleanField(null=True, help_text="The verdict. Null until the model has answered.")
    question_version_id = models.BigIntegerField(null=True, help_text="The version that the model saw as the question.")

    owner_path = "version__owner"
    objects = ReviewJobQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Review job {self.pk}"
