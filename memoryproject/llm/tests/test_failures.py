import socket

import pytest

from memoryproject.llm.errors import (
    InvalidOutputError,
    ModelDeclinedError,
    ModelError,
    ModelUnavailableError,
    PromptTooLongError,
)
from memoryproject.llm.messages import PromptMessage
from memoryproject.llm.models import Usage
from tests.support.refusals import expect_refusal

from .helpers import request_output, request_text


@pytest.mark.parametrize(
    ("failure", "error_class", "code"),
    [
        ("bad_request", ModelError, "model_request_rejected"),
        ("bad_key", ModelError, "model_key_rejected"),
        ("no_credit", ModelError, "model_out_of_credit"),
        ("no_model", ModelError, "model_not_found"),
        ("redirect", ModelError, "model_redirected"),
        ("too_long", PromptTooLongError, "prompt_too_long"),
        ("refusal", ModelDeclinedError, "model_declined"),
        ("rate_limit", ModelUnavailableError, "model_rate_limited"),
        ("overloaded", ModelUnavailableError, "model_unavailable"),
        ("server_error", ModelUnavailableError, "model_unavailable"),
        ("error_event", ModelUnavailableError, "model_unavailable"),
        ("ends_early", ModelUnavailableError, "model_unavailable"),
        ("disconnect", ModelUnavailableError, "model_unavailable"),
        ("not_json", ModelUnavailableError, "model_unavailable"),
        ("web_page", ModelUnavailableError, "model_unavailable"),
    ],
)
def test_failure_has_error_code_and_excludes_prompt(each_protocol, user, failure, error_class, code):
    each_protocol.queue_failure(failure)

    with expect_refusal(code, error_class) as error_info:
        request_text(user)

    assert error_info.value.status == 502
    assert error_info.value.retryable == (error_class is ModelUnavailableError)
    assert "marmalade" not in str(error_info.value)
    assert len(each_protocol.access_log) == 1
    assert Usage.objects.get().outcome == error_class.outcome


@pytest.mark.parametrize(
    ("failure", "error_class"), [("schema_failed", InvalidOutputError), ("context_exceeded", PromptTooLongError)]
)
def test_claude_stop_reasons_map_to_errors(model, user, failure, error_class):
    model.queue_failure(failure)
    with pytest.raises(error_class):
        request_output(user)


def test_call_retries_twice_and_saves_one_usage_row(each_protocol, user, settings):
    settings.MODEL_RETRIES = 2
    each_protocol.queue_failure("overloaded", times=2)
    assert request_text(user).text == each_protocol.default
    assert Usage.objects.get().outcome == "done"

    each_protocol.queue_failure("rate_limit", times=3)
    with pytest.raises(ModelUnavailableError):
        request_text(user)
    assert len(each_protocol.requests) == 6


@pytest.mark.parametrize(
    ("failure", "code", "expected_in_message"),
    [("long_rate_limit", "model_rate_limited", "3600 seconds"), ("error_event", "model_unavailable", None)],
)
def test_no_retry_after_long_retry_after_or_partial_text(
    each_protocol, user, settings, failure, code, expected_in_message
):
    settings.MODEL_RETRIES = 2
    each_protocol.queue_failure(failure)
    with expect_refusal(code, ModelUnavailableError, match=expected_in_message):
        request_text(user)
    assert len(each_protocol.requests) == 1


def test_read_timeout_fails_call(each_protocol, user, settings):
    settings.MODEL_READ_TIMEOUT_SECONDS, settings.MODEL_RETRIES = 0.1, 2
    with each_protocol.pause_response(after_words=0), expect_refusal("model_timeout", ModelUnavailableError):
        request_text(user)


def test_connection_error_names_host(model, user, settings):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unlistening_socket.getsockname()[1]}"
        settings.ANTHROPIC_BASE_URL = f"http://{host}"
        with expect_refusal("model_unavailable", ModelUnavailableError, match=host):
            request_text(user)
    assert Usage.objects.get().cost == 0


def test_error_message_excludes_rejected_key(each_protocol, user, settings):
    settings.ANTHROPIC_API_KEY = settings.OPENAI_API_KEY = "sk-mistyped"
    with expect_refusal("model_key_rejected", ModelError) as error_info:
        request_text(user)
    assert "mistyped" not in str(error_info.value)


def test_prompt_exceeding_context_raises_too_long_error(each_protocol, user):
    with pytest.raises(PromptTooLongError):
        request_text(user, PromptMessage("user", "word " * 170_000))
