from django.urls import path

from . import api, views

urlpatterns = [
    path("api/memory/timeline", api.TimelineView.as_view()),
    path("api/memory/digests/<int:pk>", api.DigestView.as_view()),
    path("memory/timeline", views.timeline_page, name="timeline"),
    path("memory/digests/<int:pk>/forget", views.forget_digest, name="forget_digest"),
]
