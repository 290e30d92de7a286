from datetime import timedelta

from django.utils import timezone

from memoryproject.search.text.secrets import Redactor
from tests.support.chat import build_history
from usermemory.learning.models import Job
from usermemory.service import MemoryService


def build_dated_history(days_ago, *texts):
    created_at = timezone.localtime().replace(hour=12) - timedelta(days=days_ago)
    return [message | {"created_at": created_at.isoformat()} for message in build_history(*texts)]


def queue_digest(model, subject, decisions="", stopped_at=""):
    model.queue_output("ChatDigest", {"subject": subject, "decisions": decisions, "stopped_at": stopped_at})


def run_digest_jobs(worker):
    """Run the digest jobs as if their chats had gone idle."""
    jobs = Job.objects.filter(kind=Job.Kind.DIGEST)
    jobs.update(due_at=timezone.now())
    jobs.enqueue_due()
    worker.run(["model"])


def list_texts(user, query="", **filters):
    listings = MemoryService(user).list_conversations(query, **filters)
    return [listing.format_text(Redactor(), user.time_zone) for listing in listings]
