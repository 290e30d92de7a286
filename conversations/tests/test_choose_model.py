import pytest

from memoryproject.llm.models import Connection
from tests.support.chat import parse_events


@pytest.fixture
def model_names(api, model):
    """Return the names of the default model and of another offered model."""
    default_name, other_name, *_ = (result["name"] for result in api.get("/api/models").json()["results"])
    return default_name, other_name


def test_chat_and_its_forks_use_selected_model(chat, model, model_names):
    default_name, other_name = model_names
    chat.send("Hi")
    assert model.requests[-1].model == default_name

    chat.update(model=other_name)
    fork = chat.fork(chat.send("Again"))
    fork.send("And here")
    assert [request.model for request in model.requests[-2:]] == [other_name, other_name]

    chat.update(model="")
    chat.send("Back")
    assert model.requests[-1].model == default_name


def test_first_message_on_page_selects_model(pages, model, model_names):
    other_name = model_names[1]

    [(_, chat), *_] = parse_events(pages.post("/chats/send", {"content": "Hi", "model": f":{other_name}"}))

    assert model.requests[-1].model == other_name
    assert f'value=":{other_name}" selected' in pages.get(chat["url"]).text
    pages.post(f"{chat['url']}/model", {"model": ""})
    assert 'value="" selected' in pages.get(chat["url"]).text


def test_only_offered_model_can_be_selected_or_used(chat, pages, model, model_names):
    connection = Connection.objects.create(name="Other", kind="ollama", url=model.env["ANTHROPIC_BASE_URL"])
    listed_model = connection.models.create(name="costly", context_tokens=9000)

    assert chat.api.patch(chat.url, {"model": "costly"}).status_code == 400
    assert pages.post(f"/chats/{chat.id}/model", {"model": f"{connection.pk}:costly"}).status_code == 400

    listed_model.offered = True
    listed_model.save()
    assert chat.update(model="costly")["model"] == "costly"
    listed_model.delete()
    chat.send("Hi")
    assert model.requests[-1].model == model_names[0]
