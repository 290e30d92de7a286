from django.urls import path

from . import api, views

urlpatterns = [
    path("api/memory/learn", api.LearnView.as_view()),
    path("api/memory/work", api.LearningStatusView.as_view()),
    path("api/memory/work/retry", api.RetryView.as_view()),
    path("api/memory/everything", api.ForgetEverythingView.as_view()),
    path("api/messages/<int:pk>/forget-matches", api.MatchesView.as_view()),
    path("memory/controls", views.memory_controls, name="memory_controls"),
    path("memory/controls/pause", views.pause_learning, {"paused": True}, name="pause_learning"),
    path("memory/controls/resume", views.pause_learning, {"paused": False}, name="resume_learning"),
    path("memory/controls/retry", views.retry_learning, name="retry_learning"),
    path("memory/controls/learn", views.learn_from_history, name="learn_from_history"),
    path("memory/controls/learn/stop", views.stop_learning, name="stop_learning"),
    path("memory/controls/forget", views.forget_everything, name="forget_everything"),
    path("messages/<int:pk>/forget-matches", views.forget_matches, name="forget_matches"),
    path("memory/losses", views.preview_forgetting, name="preview_forgetting"),
]
