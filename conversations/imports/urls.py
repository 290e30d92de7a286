from django.urls import path
from rest_framework.routers import SimpleRouter

from . import api, views

router = SimpleRouter(trailing_slash=False)
router.register("api/imports", api.ImportViewSet)

urlpatterns = [
    *router.urls,
    path("api/conversations/<int:pk>/export.<slug:kind>", api.ChatFileView.as_view()),
    path("chats/<int:pk>/export.<slug:kind>", views.export_chat, name="export_chat"),
    path("imports", views.imports_page, name="imports"),
    path("imports/<int:pk>", views.report_page, name="import"),
    path("imports/<int:pk>/cancel", views.cancel_import_view, name="cancel_import"),
    path("imports/<int:pk>/undo", views.undo_import_view, name="undo_import"),
]
