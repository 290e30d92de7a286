"""The arguments of each tool. A docstring is the tool's description, and every prompt with tools contains it."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated, Any, Literal, Self

from django.conf import settings
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator

from memoryproject.core.text import sanitize_text
from usermemory.facts.dates import MAX_YEAR, MIN_YEAR, parse_partial_date
from usermemory.facts.models import MAX_FACT_CHARACTERS, Fact


def _parse_interval(text: str, zone: tzinfo | None = None) -> tuple[datetime, datetime]:
    """Return the start and the exclusive end of an ISO 8601 year, month, day or instant."""
    if partial_date := parse_partial_date(text):
        first_day, last_day, _ = partial_date
        return datetime.combine(first_day, time(), zone), datetime.combine(last_day + timedelta(days=1), time(), zone)
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("expected an ISO 8601 date, such as 2026-03-09") from None
    instant = instant.replace(tzinfo=instant.tzinfo or zone)
    if not MIN_YEAR <= instant.year <= MAX_YEAR:  # A time zone conversion could overflow.
        instant = datetime(max(min(instant.year, MAX_YEAR), MIN_YEAR), 1, 1, tzinfo=zone)
    return instant, instant


def _validate_date(text: str) -> str:
    _parse_interval(text)
    return text


def _validate_query(text: str) -> str:
    if len(text) > settings.MAX_TOOL_QUERY_CHARACTERS:
        raise ValueError(f"expected at most {settings.MAX_TOOL_QUERY_CHARACTERS} characters")
    return text


IsoDate = Annotated[str, AfterValidator(_validate_date)]
Query = Annotated[str, AfterValidator(_validate_query)]
RowId = Annotated[int, Field(ge=0, lt=2**63)]
# A limit that is too large is lowered, which saves the model a round.
Limit = Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, settings.MAX_TOOL_RESULTS))]


class ToolArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def drop_empty_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Models often send null or an empty string for an argument that they do not set."""
        cleaned = {
            name: sanitize_text(value).strip() if isinstance(value, str) else value for name, value in values.items()
        }
        return {name: value for name, value in cleaned.items() if value not in (None, "")}

    @classmethod
    def build_schema(cls) -> dict[str, Any]:
        """Return the JSON schema with only the keywords that a model needs, since each costs tokens in every prompt."""
        schema = cls.model_json_schema()
        properties = {
            name: {keyword: value for keyword, value in field.items() if keyword in ("type", "enum", "description")}
            for name, field in schema["properties"].items()
        }
        return {"type": "object", "properties": properties, "required": schema.get("required", [])}


class PeriodArguments(ToolArguments):
    after: IsoDate = Field("", description="first day, ISO 8601")
    before: IsoDate = Field("", description="last day")

    @model_validator(mode="after")
    def validate_order(self) -> Self:
        start, end = self.get_instants(UTC)
        if start and end and start >= end:
            raise ValueError("`before` must be later than `after`, or the same day")
        return self

    def get_instants(self, zone: tzinfo) -> tuple[datetime | None, datetime | None]:
        """Return the start and the exclusive end of the period."""
        start = _parse_interval(self.after, zone)[0] if self.after else None
        return start, _parse_interval(self.before, zone)[1] if self.before else None

    def get_days(self, zone: tzinfo) -> tuple[date | None, date | None]:
        """Return the first and the last day of the period."""
        start, end = self.get_instants(zone)
        last_day = (end - timedelta.resolution).astimezone(zone).date() if end else None
        return start.astimezone(zone).date() if start else None, last_day


class SearchMemory(PeriodArguments):
    """Search past messages, facts and documents. Use it if the answer may be in memory but is not in the prompt."""

    query: Query
    limit: Limit = 10


class ListConversations(PeriodArguments):
    """List past chats with their dates, digests and ids."""

    query: Query = ""
    order: Literal["newest", "oldest"] = "newest"
    limit: Limit = 10


class ReadConversation(ToolArguments):
    """Read whole messages of a chat: the last ones, or those around message_id."""

    conversation_id: RowId
    message_id: RowId = 0
    limit: Limit = 10


class ListFacts(PeriodArguments):
    """List remembered facts, events and plans with their dates."""

    query: Query = ""
    type: str = Field("", json_schema_extra={"enum": [*Fact.Type.values]})
    include_superseded: bool = False

    @field_validator("type")
    @classmethod
    def validate_type(cls, value: str) -> str:
        if value not in Fact.Type.values:
            raise ValueError(f"expected one of {', '.join(Fact.Type.values)}")
        return value


class ReadDocument(ToolArguments):
    """Read one page of a document."""

    document_id: RowId
    page: Annotated[int, Field(ge=1, lt=2**31)] = 1


class SaveMemory(ToolArguments):
    """Save one self-contained fact for later chats, when the user asks for that."""

    content: Annotated[str, StringConstraints(max_length=MAX_FACT_CHARACTERS)]


class ForgetMemory(ToolArguments):
    """When the user asks to forget something, propose the matches. Nothing is removed until the user confirms."""

    query: Query
