from django.contrib import messages
from django.db.models import Count, Q
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest

from ..actions import lorebooks, rows
from ..forms import EntryForm, LorebookForm
from ..models import Lorebook, LoreEntry
from .editing import get_owned_or_404, get_page, get_query_parameter, handle_edit_form, import_uploads, render_list_page


def lorebook_list(request: PageRequest) -> HttpResponse:
    report = import_uploads(request, lambda *file: (lorebooks.import_lorebook(*file), []))
    books = Lorebook.objects.for_user(request.user).select_related("embedded_in")
    counted_books = books.only("name", "everywhere", "embedded_in__name").annotate(entry_count=Count("entries"))
    page = get_page(request, counted_books.order_by(Lower("name"), "id"))
    return render_list_page(request, "characters/lorebooks.html", report, page=page)


def lorebook_detail(request: PageRequest, pk: int) -> HttpResponse:
    book, query = get_owned_or_404(request, Lorebook, pk), get_query_parameter(request, "q")
    entries = book.entries.defer("remainder")
    for word in query.split():
        entries = entries.filter(Q(comment__icontains=word) | Q(keys__icontains=word) | Q(content__icontains=word))
    return render(request, "characters/lorebook.html", {"book": book, "page": get_page(request, entries), "q": query})


@lock_account_on_post
def edit_lorebook(request: PageRequest, pk: int | None = None) -> HttpResponse:
    book = get_owned_or_404(request, Lorebook, pk) if pk else Lorebook(owner=request.user)
    form = LorebookForm(request.POST or None, instance=book)
    title = "Lorebook settings" if pk else "New lorebook"
    return handle_edit_form(request, form, lorebooks.save_lorebook, title=title, cancel_url=reverse("lorebooks"))


@lock_account_on_post
def edit_entry(request: PageRequest, book_id: int, pk: int | None = None) -> HttpResponse:
    book = get_owned_or_404(request, Lorebook, book_id)
    entry = get_object_or_404(book.entries, pk=pk) if pk else LoreEntry(book=book)
    return handle_edit_form(
        request,
        EntryForm(request.POST or None, instance=entry),
        lorebooks.save_entry,
        success_url=book.get_absolute_url(),
        title=f"Entry in {book.label}",
        cancel_url=book.get_absolute_url(),
        delete_url=pk and reverse("delete_lore_entry", args=[book_id, pk]),
        delete_confirmation="Delete this entry and its text?",
    )


@require_POST
def delete_entry(request: PageRequest, book_id: int, pk: int) -> HttpResponse:
    book = get_owned_or_404(request, Lorebook, book_id)
    rows.delete_row(get_object_or_404(book.entries, pk=pk))
    messages.success(request, "The entry is deleted.")
    return redirect(book)
