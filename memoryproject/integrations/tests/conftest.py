import httpx2
import openai
import pytest
from asgiref.sync import async_to_sync

from memoryproject.accounts.actions import issue_token
from memoryproject.core.handler import SyncMiddlewareASGIHandler


class ApplicationTransport(httpx2.BaseTransport):
    """Sends each request through the product's ASGI handler in this process."""

    def handle_request(self, request):
        async def send_request():
            transport = httpx2.ASGITransport(SyncMiddlewareASGIHandler())
            response = await transport.handle_async_request(request)
            return httpx2.Response(response.status_code, headers=response.headers, content=await response.aread())

        return async_to_sync(send_request)()


def create_sdk(secret, headers=None):
    http_client = httpx2.Client(transport=ApplicationTransport())
    return openai.OpenAI(
        base_url="http://localhost/v1", api_key=secret, max_retries=0, default_headers=headers, http_client=http_client
    )


def raises_code(error_class, code):
    return pytest.raises(error_class, check=lambda error: error.code == code)


@pytest.fixture
def connect(user, model, settings):
    """Return an `openai` client with a new token that has the scope `chat`."""
    settings.RECALL_EMBEDDER = ""
    return lambda headers=None, **binding: create_sdk(
        issue_token(user, "My app", scopes=["chat"], **binding)[1], headers
    )


@pytest.fixture
def sdk(connect):
    return connect()


class ClientChat:
    """A chat in a client that resends its whole history."""

    def __init__(self, sdk, model, *messages, **options):
        self.sdk, self.model, self.messages, self.options = sdk, model, list(messages), options

    def generate(self, reply_text, **options):
        self.model.queue_reply(reply_text)
        response = self.sdk.chat.completions.with_raw_response.create(
            model="memoryproject", messages=self.messages, **self.options | options
        )
        self.id = int(response.headers.get("X-Memory-Conversation", 0))
        self.messages.append({"role": "assistant", "content": response.parse().choices[0].message.content})
        return self

    def send(self, text, reply_text="Noted, and thank you for telling me.", **options):
        self.messages.append({"role": "user", "content": text})
        return self.generate(reply_text, **options)

    def swipe(self, reply_text):
        self.messages.pop()
        return self.generate(reply_text)


@pytest.fixture
def client_chat(sdk, model):
    return lambda *messages, sdk=sdk, **options: ClientChat(sdk, model, *messages, **options)
