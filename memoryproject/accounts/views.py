from collections.abc import Callable

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_POST

from memoryproject.core.idempotency import mark_applied
from memoryproject.core.revisions import attach_revision

from . import actions
from .form_lock import lock_account_on_post
from .forms import AccountForm, SignUpForm, TokenForm
from .http import PageRequest
from .models import Token, User


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    context = {"needs_setup": actions.get_setup_path() is not None, "signup_open": settings.SIGNUP_OPEN}
    view = auth_views.LoginView.as_view(template_name="accounts/sign_in.html", extra_context=context)
    return view(request)  # type: ignore[return-value]


@login_not_required
def setup_first_account(request: HttpRequest, key: str) -> HttpResponse:
    path = actions.get_setup_path()
    if path is None:
        return redirect(settings.LOGIN_REDIRECT_URL)
    if not constant_time_compare(path, request.path):
        raise Http404
    return _handle_sign_up(request, actions.create_first_account, is_first_account=True)


@login_not_required
def sign_up(request: HttpRequest) -> HttpResponse:
    if not settings.SIGNUP_OPEN:
        raise Http404
    return _handle_sign_up(request, User.save, is_first_account=False)


def _handle_sign_up(request: HttpRequest, save: Callable[[User], object], is_first_account: bool) -> HttpResponse:
    form = SignUpForm(request.POST or None)
    if not form.is_valid():
        return render(request, "accounts/sign_up.html", {"form": form, "is_first_account": is_first_account})
    save(user := form.save(commit=False))
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    return redirect(settings.LOGIN_REDIRECT_URL)


@lock_account_on_post
def account_settings(request: PageRequest) -> HttpResponse:
    # request.user was read before the lock was taken.
    user = get_object_or_404(User, pk=request.user.pk)
    form = AccountForm(request.POST or None, instance=user)
    attach_revision(form, user)
    if form.is_valid():
        form.save()
        messages.success(request, "Saved.")
        return redirect("account")
    return render(request, "accounts/account.html", {"form": form})


def change_password(request: PageRequest) -> HttpResponse:
    form = PasswordChangeForm(request.user, request.POST or None)
    if form.is_valid():
        auth.update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed, and other browsers are signed out.")
        return redirect("account")
    return render(request, "accounts/password.html", {"form": form})


def token_list(request: PageRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), None
    if form.is_valid():
        _, secret = actions.issue_token(request.user, form.cleaned_data["name"])
        form = TokenForm()
    tokens = Token.objects.for_user(request.user).select_related("character", "project").order_by("-id")
    response = render(request, "accounts/tokens.html", {"form": form, "secret": secret, "tokens": tokens})
    return mark_applied(response) if secret else response


@require_POST
def revoke_token(request: PageRequest, pk: int) -> HttpResponse:
    get_object_or_404(Token.objects.for_user(request.user), pk=pk).delete()
    messages.success(request, "The token no longer works.")
    return redirect("tokens")
