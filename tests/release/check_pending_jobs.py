"""Jobs that are running or pending when release 0.1.0 stops are completed by today's code."""

import pytest

from tests.support.server import Server, wait_until
from tests.support.standin import StandIn

from .check_upgrade import SERVER_ENVIRONMENT, run_management_command
from .client import ReleaseClient
from .content_0_1_0 import build_chat_archive, script_story_answers
from .releases import RELEASES, build_release

MESSAGE = "I keep bees on the roof."
# One thread for each job that `start_jobs` holds, so that the import stays queued.
ENVIRONMENT = SERVER_ENVIRONMENT | {"BACKGROUND_MODEL_CALLS": 4}


def start_jobs(account, model):
    """Leave a diary, title, facts and story job in a model call and an import queued, and return their API paths."""
    diary_hold = model.pause_response(after_words=0, prompt_contains="private diary")
    character_id = account.post_json("characters", name="Bram", description="Bram rows the ferry.")["id"]
    account.put_json(f"characters/{character_id}/diary-habit", every=2, size="small")
    role_play_id = account.post_json("conversations", title="Ferry", characters=[character_id])["id"]
    for content in ["The ferry is late again.", "The river is high today."]:
        account.send_message(role_play_id, content)
    diary_hold.wait()
    account.wait_until_idle()

    holds = [model.pause_response(after_words=0, schema_name=shape) for shape in ["Title", "Facts", "Bible"]]
    conversation_id = account.post_json("conversations")["id"]
    account.send_message(conversation_id, MESSAGE)
    story_id = account.post_json("stories", title="Saltmere", premise="The light went out.", chapter_count=3)["id"]
    account.post_json(f"stories/{story_id}/generate", chapters=0)
    for hold in holds:
        hold.wait()
    import_id = account.upload_file("imports", "chats.zip", build_chat_archive())["id"]
    return {
        "diary": f"characters/{character_id}/memories",
        "title": f"conversations/{conversation_id}",
        "story": f"stories/{story_id}",
        "import": f"imports/{import_id}",
    }


def get_completion_states(account, paths):
    return {
        "diary": bool(account.get_json(paths["diary"])["memories"]),
        "title": account.get_json(paths["title"])["title"] == "Bees",
        "facts": "Keeps bees" in str(account.get_json("memory/facts")),
        "story": account.get_json(paths["story"])["status"] == "idle",
        "import": account.get_json(paths["import"])["status"] == "done",
    }


@pytest.fixture(scope="module")
def interrupted_release(tmp_path_factory):
    program = build_release(RELEASES[0], tmp_path_factory.mktemp("source"))
    directory = tmp_path_factory.mktemp("release")
    with StandIn() as model, Server(directory / "data", model.env | ENVIRONMENT, program) as server:
        token = server.issue_token("ada")
        with ReleaseClient(server.url, token) as account:
            paths = start_jobs(account, model)
            run_management_command(server, "backup", directory / "backup.zip")
            assert not any(get_completion_states(account, paths).values())
    return directory, token, paths


@pytest.mark.parametrize("data_directory_name", ["data", "restored"])
def test_interrupted_jobs_complete_after_upgrade(interrupted_release, data_directory_name):
    directory, token, paths = interrupted_release
    with StandIn() as model:
        script_story_answers(model)
        fact = {"quote": MESSAGE, "content": "Keeps bees", "type": "fact", "tags": [], "importance": 0.5}
        model.queue_output("Facts", {"facts": [fact]}, prompt_contains=MESSAGE)
        model.queue_output("Title", {"title": "Bees"}, prompt_contains=MESSAGE)
        server = Server(directory / data_directory_name, model.env | ENVIRONMENT)
        if data_directory_name == "restored":
            run_management_command(server, "restore", directory / "backup.zip")

        with server, ReleaseClient(server.url, token) as account:
            wait_until(
                lambda: all(get_completion_states(account, paths).values()),
                120,
                lambda: f"{get_completion_states(account, paths)} {server.read_logs()}",
            )
