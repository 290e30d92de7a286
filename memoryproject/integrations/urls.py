from django.urls import path

from .completions.api import ChatCompletionsView, ModelsView
from .connect.views import connect_page
from .mcp.views import McpView

urlpatterns = [
    path("v1/models", ModelsView.as_view()),
    path("v1/chat/completions", ChatCompletionsView.as_view()),
    path("mcp", McpView.as_view()),
    path("settings/connect", connect_page, name="connect"),
]
