from typing import Any

from asgiref.sync import async_to_sync
from django.http.response import HttpResponseBase
from rest_framework.permissions import IsAuthenticated
from rest_framework.response import Response
from rest_framework.views import APIView

from memoryproject.accounts.authentication import TokenAuthentication
from memoryproject.core.api import JSONParser, handle_exception
from memoryproject.core.database import release_connection
from memoryproject.core.errors import ApplicationError, build_openai_error_body
from memoryproject.llm.providers import preload_provider

from .catalog import DEFAULT_MODEL_ID, load_offered_models
from .errors import convert_error
from .generation import CompletionGenerator
from .preparation import prepare_completion
from .responses import build_stream_response, collect_completion
from .schema import parse_body


def handle_openai_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, ApplicationError):
        status, body = convert_error(error)
        return Response(body, status)
    if response := handle_exception(error, context):
        code = "invalid_api_key" if response.data["code"] == "authentication_failed" else response.data["code"]
        response.data = build_openai_error_body(response.data["error"], code, response.status_code)
    return response


class OpenAIView(APIView):
    authentication_classes = [TokenAuthentication]
    permission_classes = [IsAuthenticated]
    parser_classes = [JSONParser]
    schema = None  # OpenAI's specification describes these routes.

    def get_exception_handler(self) -> Any:
        return handle_openai_exception


class ModelsView(OpenAIView):
    def get(self, request: Any) -> Response:
        offered_models = load_offered_models()
        # Clients list the models when they connect, so the first completion need not wait for the SDK's import.
        preload_provider(offered_models[DEFAULT_MODEL_ID].model.server)
        fields = {"object": "model", "created": 0, "owned_by": "memoryproject"}
        return Response({"object": "list", "data": [{"id": model_id, **fields} for model_id in offered_models]})


class ChatCompletionsView(OpenAIView):
    def post(self, request: Any) -> HttpResponseBase:
        completion = prepare_completion(request.auth, parse_body(request.data), request.headers)
        generator = CompletionGenerator(completion)
        response: HttpResponseBase
        if completion.body.stream:
            response = build_stream_response(generator)
        else:
            release_connection()
            response = Response(async_to_sync(collect_completion)(generator))
        if completion.reply:
            response["X-Memory-Conversation"] = completion.reply.pending.version.message.conversation_id
        return response
