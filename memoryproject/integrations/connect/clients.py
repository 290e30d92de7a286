"""The programs that the Connect page knows, with the scopes and settings of each."""

from string import Template
from textwrap import dedent
from typing import NamedTuple

from memoryproject.accounts.models import Scope

from ..completions.catalog import DEFAULT_MODEL_ID, NO_MEMORY_SUFFIX
from ..completions.classification import LIBRECHAT, OPEN_WEBUI, SILLYTAVERN


class Setting(NamedTuple):
    label: str
    value: str  # It may contain $url, $token, $model and $task_model.


class ClientGuide(NamedTuple):
    slug: str
    name: str
    scopes: list[str]
    location: str
    settings: list[Setting]
    note: str

    def fill_settings(self, url: str, token: str) -> ClientGuide:
        values = {
            "url": url,
            "token": token,
            "model": DEFAULT_MODEL_ID,
            "task_model": DEFAULT_MODEL_ID + NO_MEMORY_SUFFIX,
        }
        settings = [
            Setting(label, Template(dedent(value).strip()).substitute(values)) for label, value in self.settings
        ]
        return self._replace(settings=settings)


GUIDES = [
    ClientGuide(
        "sillytavern",
        SILLYTAVERN,
        [Scope.CHAT],
        "Open API Connections. Choose the API “Chat Completion” and the source “Custom (OpenAI-compatible)”.",
        [
            Setting("Custom Endpoint (Base URL)", "$url/v1"),
            Setting("Custom API Key", "$token"),
            Setting("Model ID", "$model"),
            Setting("Additional Parameters → Include Request Headers", 'X-Memory-Character: "{{char}}"'),
        ],
        "Keep Streaming on, and Prompt Post-Processing at None. If a character's name has letters outside the Latin "
        'alphabet, put memory_character: "{{char}}" under Include Body Parameters in place of the header.',
    ),
    ClientGuide(
        "open-webui",
        OPEN_WEBUI,
        [Scope.CHAT],
        "Open the admin settings, then Connections, and add an OpenAI API connection.",
        [
            Setting("URL", "$url/v1"),
            Setting("API Key", "$token"),
            Setting("Headers", '{"X-OpenWebUI-Chat-Id": "{{CHAT_ID}}", "X-Memory-Task": "{{TASK}}"}'),
            Setting("Model to chat with", "$model"),
        ],
        "Everyone who uses this connection shares your memory. In Docker, replace localhost or 127.0.0.1 with an "
        "address at which the container reaches this server.",
    ),
    ClientGuide(
        "librechat",
        LIBRECHAT,
        [Scope.CHAT],
        "Add this endpoint, and restart LibreChat.",
        [
            Setting(
                "librechat.yaml",
                """
                endpoints:
                  custom:
                    - name: "memoryproject"
                      baseURL: "$url/v1"
                      apiKey: "$token"
                      models:
                        default: ["$model"]
                        fetch: true
                      titleConvo: true
                      titleModel: "$task_model"
                      headers:
                        User-Agent: "LibreChat"
                        X-Conversation-Id: "{{LIBRECHAT_BODY_CONVERSATIONID}}"
                """,
            )
        ],
        "Everyone who uses this endpoint shares your memory.",
    ),
    ClientGuide(
        "claude-code",
        "Claude Code",
        [Scope.MEMORY_READ, Scope.MEMORY_WRITE],
        "Run this once. Any other MCP client takes the same address and header.",
        [Setting("Command", 'claude mcp add --transport http memory $url/mcp --header "Authorization: Bearer $token"')],
        "It gets tools that search and save memory. Its own conversations are not stored here.",
    ),
    ClientGuide(
        "openai-sdk",
        "openai SDK",
        [Scope.CHAT],
        "Point the client at this server.",
        [
            Setting(
                "Python",
                """
                from openai import OpenAI

                client = OpenAI(base_url="$url/v1", api_key="$token")
                messages = [{"role": "user", "content": "What do you know about me?"}]
                completion = client.chat.completions.create(model="$model", messages=messages)
                print(completion.choices[0].message.content)
                """,
            )
        ],
        'To give each user of your app a separate memory, add extra_body={"user_id": "…"}.',
    ),
]
GUIDES_BY_SLUG = {guide.slug: guide for guide in GUIDES}
