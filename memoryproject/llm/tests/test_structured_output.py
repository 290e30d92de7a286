import pytest
from pydantic import BaseModel, Field

from memoryproject.llm.errors import InvalidOutputError, ModelDeclinedError, OutputTruncatedError
from memoryproject.llm.models import Usage

from ..structured_output import parse_output
from .helpers import Pet, request_output, request_text


class Household(BaseModel):
    pets: list[Pet]
    favourite: Pet
    note: str | None = None


def test_structured_output_is_parsed_into_output_model(each_protocol, user):
    each_protocol.queue_output(Pet, Pet(name="Rex", age=3))
    request_text(user)
    assert request_output(user, Household) == Household(pets=[], favourite=Pet(name="x", age=1))
    assert request_output(user) == Pet(name="Rex", age=3)
    assert [request.schema_name for request in each_protocol.requests] == [None, "Household", "Pet"]


def test_fenced_output_is_extracted_and_sanitized(each_protocol, user):
    each_protocol.queue_output(Pet, 'Here:\n```json\n{"name": "R\\u0000ex", "age": 3}\n```')
    assert request_output(user) == Pet(name="Rex", age=3)


@pytest.mark.parametrize(
    "template",
    [
        "For the pet {that you named}: ANSWER",
        'The form is {"name": ...}, perhaps {"name": "Draft", "age": 1}.\n</think>\nANSWER',
        '{"name": "Draft", "age": 1} No, rather: ANSWER (I left out {} and {"colour": "red"}.)',
        'Quoting { " unbalanced } text.\nANSWER',
    ],
)
def test_output_is_found_among_prose_and_reasoning(template):
    text = template.replace("ANSWER", '{"name": "R}ex </think>", "age": 3}')
    assert parse_output(text, Pet, "Model") == Pet(name="R}ex </think>", age=3)


@pytest.mark.parametrize(
    "text",
    ['{"name": "Draft", "age": 1}</think>No idea.', '{"pets": [{"name": "Rex", "age": 3}, {"na', '{"a":' * 9999],
    ids=["draft", "cut off", "deep"],
)
def test_draft_or_part_of_malformed_output_is_rejected(text):
    with pytest.raises(InvalidOutputError):
        parse_output(text, Pet, "Model")


@pytest.mark.parametrize(
    ("failure", "error_class"),
    [
        ("cut_off", OutputTruncatedError),
        ("garbage", InvalidOutputError),
        ("empty", InvalidOutputError),
        ("refusal", ModelDeclinedError),
    ],
)
def test_structured_output_failure_sets_error_class_and_outcome(each_protocol, user, failure, error_class):
    each_protocol.queue_failure(failure)
    with pytest.raises(error_class):
        request_output(user)
    assert Usage.objects.get().outcome == error_class.outcome


def test_numeric_bounds_are_validated_locally(model, user):
    model.queue_output(Pet, {"name": "Secret", "age": 500})
    with pytest.raises(InvalidOutputError) as error_info:
        request_output(user)
    assert "Secret" not in str(error_info.value)


def test_schema_is_in_prompt_when_response_format_is_rejected(model, user):
    model.set_protocol("openai")
    model.unknown_fields = {"response_format"}
    model.queue_reply('{"name": "Rex", "age": 3}', prompt_contains='"tricks"')
    assert request_output(user).name == "Rex"


def test_dict_field_raises_type_error(model, user):
    class Ages(BaseModel):
        ages: dict[str, int]

    with pytest.raises(TypeError, match="use a list"):
        request_output(user, Ages)


def test_large_max_length_is_omitted_from_schema_and_validated_locally(starter, user):
    class Note(BaseModel):
        text: str = Field(max_length=5000)

    starter.queue_output(Note, {"text": "a" * 5001})
    with pytest.raises(InvalidOutputError):
        request_output(user, Note, max_tokens=2000)
    assert "maxLength" not in starter.requests[0].schema["properties"]["text"]
