from django.contrib.auth.views import LogoutView
from django.urls import path
from rest_framework.routers import SimpleRouter

from . import api, data_views, views

router = SimpleRouter(trailing_slash=False)
router.register("api/tokens", api.TokenViewSet)

urlpatterns = [
    path("setup/<key>", views.setup_first_account, name="setup"),
    path("sign-up", views.sign_up, name="sign_up"),
    path("sign-in", views.sign_in, name="sign_in"),
    path("sign-out", LogoutView.as_view(), name="sign_out"),
    path("settings", views.account_settings, name="account"),
    path("settings/password", views.change_password, name="password"),
    path("settings/tokens", views.token_list, name="tokens"),
    path("settings/tokens/<int:pk>/revoke", views.revoke_token, name="revoke_token"),
    path("settings/data", data_views.account_data, name="account_data"),
    path("settings/data/export", data_views.export_account, name="export_account"),
    path("api/account", api.AccountView.as_view()),
    path("api/account/export", api.ExportView.as_view()),
    *router.urls,
]
