from django.urls import path

from . import api, views

urlpatterns = [
    path("api/memory/proposals", api.ProposalListView.as_view()),
    path("api/memory/proposals/<int:pk>", api.ProposalView.as_view()),
    path("api/memory/proposals/<int:pk>/confirm", api.ConfirmationView.as_view()),
    path("messages/<int:pk>/proposal", views.reply_proposal, name="reply_proposal"),
    path("memory/proposals/<int:pk>/forget", views.confirm_proposal, name="confirm_proposal"),
    path("memory/proposals/<int:pk>/dismiss", views.dismiss_proposal, name="dismiss_proposal"),
]
