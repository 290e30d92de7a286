from django.contrib.auth.views import PasswordResetConfirmView
from django.urls import path

from .forms import ChoosePasswordForm

choose_password = PasswordResetConfirmView.as_view(
    form_class=ChoosePasswordForm,
    template_name="staff/choose_password.html",
    success_url="/",
    post_reset_login=True,
    post_reset_login_backend="django.contrib.auth.backends.ModelBackend",
)

urlpatterns = [path("password/<uidb64>/<token>", choose_password, name="choose_password")]
