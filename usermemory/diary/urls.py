from django.urls import path

from . import api, views

urlpatterns = [
    path("characters/<int:pk>/memories", views.entry_list, name="diary"),
    path("characters/<int:pk>/memories/add", views.add_entry, name="add_diary_entry"),
    path("characters/<int:pk>/memories/habit", views.set_schedule, name="diary_schedule"),
    path("chats/<int:pk>/diary", views.job_progress, name="diary_progress"),
    path("diary/<int:pk>", views.entry_detail, name="diary_entry"),
    path("diary/<int:pk>/edit", views.edit_entry, name="edit_diary_entry"),
    path("diary/<int:pk>/keep", views.keep_entry, name="keep_diary_entry"),
    path("diary/<int:pk>/rewrite", views.rewrite_entry, name="rewrite_diary_entry"),
    path("diary/<int:pk>/delete", views.delete_entry, name="delete_diary_entry"),
    path("api/characters/memories/batch", api.BatchView.as_view()),
    path("api/characters/<int:pk>/diary-habit", api.DiaryScheduleView.as_view()),
    path("api/characters/<int:pk>/memories", api.EntriesView.as_view()),
    # An imported entry keeps its id, which may contain slashes.
    path("api/characters/<int:pk>/memories/<path:key>/rewrite", api.RewriteView.as_view()),
    path("api/characters/<int:pk>/memories/<path:key>", api.EntryView.as_view()),
]
