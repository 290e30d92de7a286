from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_POST

from conversations.views.lookups import get_message_or_404
from memoryproject.accounts.http import PageRequest

from . import actions
from .models import ForgetProposal
from .proposals import list_pending_proposals


@require_GET
def reply_proposal(request: PageRequest, pk: int) -> HttpResponse:
    proposals = list_pending_proposals(request.user, get_message_or_404(request, pk).pk)
    return render(request, "tools/proposals.html", {"proposals": proposals, "is_under_reply": True})


@require_POST
def confirm_proposal(request: PageRequest, pk: int) -> HttpResponse:
    proposal = get_object_or_404(ForgetProposal.objects.for_user(request.user), pk=pk)
    actions.confirm_proposal(proposal, request.POST.getlist("match_id"))
    return render(request, "recall/forgotten.html")


@require_POST
def dismiss_proposal(request: PageRequest, pk: int) -> HttpResponse:
    get_object_or_404(ForgetProposal.objects.for_user(request.user), pk=pk).delete()
    return render(request, "tools/proposals.html#dismissed")
