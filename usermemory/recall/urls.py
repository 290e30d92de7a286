from django.urls import path
from rest_framework.routers import SimpleRouter

from .api import context as context_api
from .api import documents as documents_api
from .api import memory as memory_api
from .views import documents, memory

router = SimpleRouter(trailing_slash=False)
router.register("api/documents", documents_api.DocumentViewSet)

urlpatterns = [
    path("api/memory/search", memory_api.SearchView.as_view()),
    path("api/memory/context", context_api.ContextView.as_view()),
    path("api/memory/stats", memory_api.StatsView.as_view()),
    path("api/memory/clear", memory_api.ClearView.as_view()),
    path("memory", memory.memory_page, name="memory"),
    path("memory/status", memory.index_status, name="recall_status"),
    path("memory/clear", memory.clear_recall, name="recall_clear"),
    path("memory/messages/<int:pk>/forget", memory.forget_message, name="recall_forget"),
    path("memory/passages/<int:pk>/forget", memory.forget_passage, name="recall_forget_passage"),
    path("memory/documents", documents.document_list, name="documents"),
    path("memory/documents/<int:pk>", documents.document_detail, name="document"),
    path("memory/documents/<int:pk>/delete", documents.delete_document, name="delete_document"),
    path("api/documents/passages/<int:pk>", documents_api.PassageView.as_view()),
    *router.urls,
]
