from django.urls import path
from rest_framework.routers import SimpleRouter

from . import api, views

router = SimpleRouter(trailing_slash=False)
router.register("api/memory/items", api.ItemViewSet, "profile-item")
router.register("api/memory/history", api.HistoryViewSet, "profile-change")

urlpatterns = [
    *router.urls,
    path("api/memory", api.ProfileView.as_view()),
    path("api/memory/analyze", api.AnalyzeView.as_view()),
    path("memory/profile", views.profile_detail, name="profile"),
    path("memory/profile/clear", views.clear_profile, name="clear_profile"),
    path("memory/profile/<int:pk>/edit", views.profile_detail, name="edit_profile_item"),
    path("memory/profile/<int:pk>/forget", views.forget_item, name="forget_profile_item"),
    path("memory/history", views.profile_history, name="memory_history"),
    path("memory/history/<int:pk>/restore", views.restore_profile, name="restore_profile"),
]
