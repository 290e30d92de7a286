from collections.abc import Callable
from functools import wraps

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.revisions import STALE_PAGE_MESSAGE, attach_revision, check_revision, compute_revision
from memoryproject.core.text import sanitize_text

from .. import actions, environment
from ..catalog import Role
from ..forms import AddConnectionForm, ConnectionForm, ListedModelForm, ModelNameForm, RolesForm
from ..models import Assignment, Connection, ListedModel
from ..routing import load_assignments, load_routes, read_starter_status


def require_staff(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @wraps(view)
    def wrapped_view(request: PageRequest, **kwargs: int) -> HttpResponse:
        if not request.user.is_staff:
            raise PermissionDenied
        return view(request, **kwargs)

    return sensitive_post_parameters("key")(wrapped_view)


@require_staff
def connection_list(request: PageRequest) -> HttpResponse:
    form = AddConnectionForm(request.POST or None)
    if form.is_valid():
        try:
            connection = actions.add_connection(request.user.pk, **form.cleaned_data)
        except ApplicationError as error:
            form.add_error(None, str(error))
        else:
            if Assignment.objects.filter(model__connection=connection).exists():
                messages.success(request, f"{connection.name} is connected and in use.")
            else:
                messages.warning(request, f"{connection.name} is connected. To use it, choose its models under Roles.")
            return redirect("connections")
    listed_models, routes = actions.get_editable_models().order_by("connection", "name"), load_routes()
    assignments = load_assignments()
    roles_form = RolesForm(None, list(listed_models), assignments)
    context = {
        "form": form,
        "roles": [(roles_form[role], routes.get_model(role)) for role in Role.values],
        "roles_revision": compute_revision(request.user, assignments),
        "has_models": bool(listed_models),
        "uses_starter": routes.uses_starter,
        "starter": environment.get_starter_model(),
        "starter_status": read_starter_status(),
        "connections": Connection.objects.annotate(model_count=Count("models")).order_by("id"),
        "environment": environment.get_server(),
        "environment_models": [listed_model for listed_model in listed_models if not listed_model.connection_id],
        "assigned_model_ids": {listed_model.pk for listed_model in routes.roles.values()},
    }
    return render(request, "llm/connections.html", context)


@require_POST
@require_staff
@lock_account_on_post
def assign_roles(request: PageRequest) -> HttpResponse:
    check_revision(request.POST, compute_revision(request.user, load_assignments()), STALE_PAGE_MESSAGE)
    form = RolesForm(request.POST, list(actions.get_editable_models()), {})
    if form.is_valid():
        actions.assign_roles(form.cleaned_data)
        messages.success(request, "The roles are saved.")
    else:
        messages.error(request, "One of those models is no longer listed. Choose again.")
    return redirect("connections")


@require_staff
def connection_detail(request: PageRequest, pk: int) -> HttpResponse:
    connection = get_object_or_404(Connection, pk=pk)
    form = ConnectionForm(request.POST or None, initial={"name": connection.name, "url": connection.url})
    if not connection.has_key:
        del form.fields["remove_key"]
        form.fields["key"].help_text = form.fields["url"].help_text = ""
    attach_revision(form, connection)
    if form.is_valid():
        data = form.cleaned_data
        key = data["key"] or ("" if data.get("remove_key") else None)
        try:
            actions.edit_connection(connection, request.user.pk, data["name"], data["url"], key)
        except ApplicationError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, "Saved.")
            return redirect("connection", pk)
    query = sanitize_text(request.GET.get("q", "")).strip()
    is_assigned = Exists(Assignment.objects.filter(model=OuterRef("pk")))
    listed_models = connection.models.filter(name__icontains=query).order_by(is_assigned.desc(), "-offered", "name")
    context = {
        "connection": connection,
        "form": form,
        "query": query,
        "page": Paginator(listed_models, 50).get_page(request.GET.get("page")),
        "assigned_model_ids": {listed_model.pk for listed_model in load_routes().roles.values()},
    }
    return render(request, "llm/connection.html", context)


@require_POST
@require_staff
def delete_connection(request: PageRequest, pk: int) -> HttpResponse:
    get_object_or_404(Connection, pk=pk).delete()
    messages.success(request, "The connection and its key are deleted.")
    return redirect("connections")


@require_POST
@require_staff
def refresh_models(request: PageRequest, pk: int) -> HttpResponse:
    try:
        messages.success(request, f"New models: {actions.refresh_models(get_object_or_404(Connection, pk=pk))}.")
    except ApplicationError as error:
        messages.error(request, str(error))
    return redirect("connection", pk)


@require_POST
@require_staff
def run_connection_test(request: PageRequest, pk: int) -> HttpResponse:
    connection = get_object_or_404(Connection, pk=pk)
    return _render_test_result(request, lambda: actions.run_connection_test(connection, request.user.pk))


@require_POST
@require_staff
def run_model_test(request: PageRequest, pk: int) -> HttpResponse:
    listed_model = get_object_or_404(actions.get_editable_models(), pk=pk)
    return _render_test_result(request, lambda: actions.run_model_test(listed_model, request.user.pk))


def _render_test_result(request: PageRequest, run_test: Callable[[], actions.ModelTestResult]) -> HttpResponse:
    try:
        return render(request, "llm/test_result.html", {"result": run_test()})
    except ApplicationError as error:
        return render(request, "llm/test_result.html", {"error": error})


@require_POST
@require_staff
def add_model(request: PageRequest, pk: int) -> HttpResponse:
    connection, form = get_object_or_404(Connection, pk=pk), ModelNameForm(request.POST)
    try:
        if not form.is_valid():
            raise ApplicationError("Give the model's name, in at most 200 characters.", code="validation_failed")
        return redirect("listed_model", actions.add_model(connection, form.cleaned_data["name"]).pk)
    except ApplicationError as error:
        messages.error(request, str(error))
        return redirect("connection", pk)


@require_staff
@lock_account_on_post
def model_detail(request: PageRequest, pk: int) -> HttpResponse:
    listed_model = get_object_or_404(actions.get_editable_models(), pk=pk)
    form = ListedModelForm(request.POST or None, instance=listed_model)
    attach_revision(form, listed_model)
    if form.is_valid():
        form.save()
        messages.success(request, "Saved.")
        return _redirect_to_parent(listed_model)
    return render(request, "llm/model.html", {"listed_model": listed_model, "form": form})


@require_POST
@require_staff
def delete_model(request: PageRequest, pk: int) -> HttpResponse:
    listed_model = get_object_or_404(ListedModel, pk=pk)
    listed_model.delete()
    return _redirect_to_parent(listed_model)


def _redirect_to_parent(listed_model: ListedModel) -> HttpResponse:
    connection_id = listed_model.connection_id
    return redirect("connection", connection_id) if connection_id else redirect("connections")
