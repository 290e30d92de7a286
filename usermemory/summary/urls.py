from django.urls import path
from rest_framework.routers import SimpleRouter

from . import api, views

router = SimpleRouter(trailing_slash=False)
router.register("api/summary-parts", api.SummaryPartViewSet)

urlpatterns = [
    *router.urls,
    path("api/conversations/<int:pk>/summary", api.SummaryView.as_view()),
    path("chats/<int:pk>/summary", views.chat_summary, name="chat_summary"),
    path("summary-parts/<int:pk>/edit", views.edit_part, name="edit_summary_part"),
    path("summary-parts/<int:pk>/rewrite", views.rewrite_part, name="rewrite_summary_part"),
    path("summary-parts/<int:pk>/forget", views.forget_part, name="forget_summary_part"),
]
