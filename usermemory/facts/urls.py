from django.urls import path
from rest_framework.routers import SimpleRouter

from . import api, views

router = SimpleRouter(trailing_slash=False)
router.register("api/memory/facts", api.FactViewSet)

urlpatterns = [
    *router.urls,
    path("memory/facts", views.fact_list, name="facts"),
    path("memory/facts/<int:pk>", views.fact_detail, name="fact"),
    path("memory/facts/<int:pk>/edit", views.edit_fact, name="edit_fact"),
    path("memory/facts/<int:pk>/pin", views.pin_fact, {"pinned": True}, name="pin_fact"),
    path("memory/facts/<int:pk>/unpin", views.pin_fact, {"pinned": False}, name="unpin_fact"),
    path("memory/facts/<int:pk>/close", views.close_plan, {"closed": True}, name="close_plan"),
    path("memory/facts/<int:pk>/reopen", views.close_plan, {"closed": False}, name="reopen_plan"),
    path("memory/facts/<int:pk>/forget", views.forget_fact, name="forget_fact"),
]
