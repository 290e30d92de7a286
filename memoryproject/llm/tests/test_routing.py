import pytest

from memoryproject.llm import actions
from memoryproject.llm.catalog import HAIKU, OPUS, SONNET, normalize_base_url
from memoryproject.llm.routing import resolve_model


def test_starter_model_is_fallback_without_connection(db):
    assert resolve_model("chat", name="claude-haiku", connection_id=7).server.is_starter


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [("claude-haiku", HAIKU), ("Haiku", HAIKU), (OPUS, SONNET), ("gpt-4", SONNET), ("-", SONNET)],
)
def test_name_selects_only_offered_models(model, db, name, expected_name):
    assert resolve_model("chat", name=name).name == expected_name


def test_environment_models_can_be_offered_and_priced(model, db):
    actions.get_editable_models().filter(name=OPUS).update(offered=True, input_price=7)
    opus = resolve_model("chat", name="claude-opus")
    assert (opus.name, opus.compute_cost(10**6, 0)) == (OPUS, 7)


def test_environment_models_serve_only_unassigned_roles(model, staff, django_assert_num_queries):
    model.model_entries = [{"id": "local"}, {"id": "costly"}]
    connection = actions.add_connection(staff.pk, "compatible", model.url, take_roles=False)
    assert resolve_model("chat", connection_id=connection.pk).name == SONNET

    actions.assign_roles({"fast": connection.models.get(name="local")})

    with django_assert_num_queries(4):
        assert [resolve_model("chat").name, resolve_model("fast").name] == [SONNET, "local"]
        assert resolve_model("chat", connection_id=connection.pk).name == "local"
        assert resolve_model("chat", connection_id=connection.pk, name="costly").name == SONNET


@pytest.mark.parametrize(
    ("kind", "raw_url", "expected_url"),
    [
        ("claude", "", "https://api.anthropic.com"),
        ("openrouter", "openrouter.ai", "https://openrouter.ai/api/v1"),
        ("ollama", "192.168.1.4:11434/api", "http://192.168.1.4:11434/v1"),
        ("compatible", "localhost:5001", "http://localhost:5001/v1"),
        ("compatible", " example.com/openai/v1/chat/completions ", "https://example.com/openai/v1"),
    ],
)
def test_base_url_is_normalized(kind, raw_url, expected_url):
    assert normalize_base_url(kind, raw_url) == expected_url
