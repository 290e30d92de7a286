from django.urls import path
from rest_framework.routers import SimpleRouter

from .api.connections import ConnectionViewSet, ListedModelViewSet, OfferedModelsView, RolesView
from .api.usage import CallViewSet, UsageView
from .views import connections, usage

router = SimpleRouter(trailing_slash=False)
router.register("api/connections", ConnectionViewSet)
router.register("api/listed-models", ListedModelViewSet)
router.register("api/usage/calls", CallViewSet)

urlpatterns = [
    path("settings/usage", usage.usage_page, name="usage"),
    path("settings/models", connections.connection_list, name="connections"),
    path("settings/models/roles", connections.assign_roles, name="assign_roles"),
    path("settings/models/connections/<int:pk>", connections.connection_detail, name="connection"),
    path("settings/models/connections/<int:pk>/add", connections.add_model, name="add_model"),
    path("settings/models/connections/<int:pk>/delete", connections.delete_connection, name="delete_connection"),
    path("settings/models/connections/<int:pk>/refresh", connections.refresh_models, name="refresh_models"),
    path("settings/models/connections/<int:pk>/test", connections.run_connection_test, name="try_connection"),
    path("settings/models/<int:pk>", connections.model_detail, name="listed_model"),
    path("settings/models/<int:pk>/delete", connections.delete_model, name="delete_model"),
    path("settings/models/<int:pk>/test", connections.run_model_test, name="try_model"),
    path("api/models", OfferedModelsView.as_view()),
    path("api/roles", RolesView.as_view()),
    path("api/usage", UsageView.as_view()),
    *router.urls,
]
