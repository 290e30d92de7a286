"""The import job: reads the upload as a sequence of steps and stores them in batches."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO
from zoneinfo import ZoneInfo

from characters.models import Character
from memoryproject.accounts.archives import Archive, is_zip
from memoryproject.accounts.restore import find_manifest
from memoryproject.core.errors import ApplicationError
from memoryproject.core.jobs.lease import Lease
from memoryproject.core.jobs.runner import InternalJobError

from .actions.accounts import restore_account
from .actions.assets import AssetRegistry
from .actions.chats import store_chats
from .actions.undo import undo_batch
from .actions.uploads import end_import
from .formats.detect import NoChatsError, parse_chats
from .formats.parsed import ParsedChat, SkippedItem
from .formats.tavern import DirectoryContext
from .formats.zip_archive import Asset, IgnoredFile, UnreadableMember, parse_archive
from .models import Import, Status
from .report import Report

Step = ParsedChat | SkippedItem | Asset | IgnoredFile
# Each batch holds the account's lock, so these bound how long the owner's other writes wait.
BATCH_LINES, BATCH_CHARACTERS = 1000, 5_000_000
INTERNAL_ERROR_MESSAGE = "The server failed. What had arrived stays, and importing the file again adds the rest."


def run_import(lease: Lease[Import]) -> None:
    """Run or undo the leased import. Each stored batch resets `attempts`, which counts crashes at one position."""
    job = lease.job
    if job.status == Status.UNDOING:
        is_undone = False
        while not is_undone:
            with lease.open_transaction(attempts=0):
                is_undone = undo_batch(job)
        Import.objects.enqueue_due()
        return
    lease.renew_lease(status=Status.RUNNING)
    with job.upload.open("rb") as upload:
        import_file(lease, upload.file)
    with lease.open_transaction():
        end_import(job)


def handle_failure(lease: Lease[Import], error: Exception) -> None:
    with lease.open_transaction():
        end_import(lease.job, INTERNAL_ERROR_MESSAGE if isinstance(error, InternalJobError) else str(error))


def import_file(lease: Lease[Import], file: IO[bytes]) -> None:
    job, zone = lease.job, ZoneInfo(lease.job.owner.time_zone)
    if not is_zip(file):
        size, position = job.upload.size, 0
        lease.get_heartbeat_values = lambda: {"progress": position / size}
        with BatchWriter(lease, None) as writer:
            for step in writer.skip_stored_steps(parse_chats(file, job.file_name, zone, DirectoryContext())):
                position = file.tell()
                writer.add_step(step)
        return
    archive = Archive(file)
    lease.get_heartbeat_values = lambda: {"progress": archive.progress}
    if manifest_entry := find_manifest(archive):
        restore_account(lease, archive, *manifest_entry)
        return
    with BatchWriter(lease, archive) as writer:
        for step in writer.skip_stored_steps(_require_usable_step(parse_archive(archive, zone, job.redacted_members))):
            writer.add_step(step)


def _require_usable_step(steps: Iterable[Step]) -> Iterator[Step]:
    """Yield `steps`. If none was usable, raise the error of the first unreadable one, or NoChats."""
    has_usable_step, first_error = False, None
    for step in steps:
        if isinstance(step, UnreadableMember):
            first_error = first_error or ApplicationError(f"{step.name}: {step.reason}", code="import_failed")
        else:
            has_usable_step |= not isinstance(step, IgnoredFile)
        yield step
    if not has_usable_step:
        raise first_error or NoChatsError


class BatchWriter:
    """Stores each batch in one transaction with the report and the cursor, so a new worker resumes exactly."""

    def __init__(self, lease: Lease[Import], archive: Archive | None) -> None:
        self.lease, self.archive = lease, archive
        self.report = Report(lease.job)
        self.assets = AssetRegistry(lease.job, self.report)
        self.steps: list[Step] = []
        self.keys: set[int] = set()
        self.line_count = self.character_count = 0

    def __enter__(self) -> BatchWriter:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        # Store the complete chats that precede a parse error.
        if error is None or isinstance(error, ApplicationError):
            self.flush_batch()

    def skip_stored_steps(self, steps: Iterable[Step]) -> Iterator[Step]:
        return islice((part for step in steps for part in _split_step(step)), self.lease.job.cursor, None)

    def add_step(self, step: Step) -> None:
        self.lease.raise_if_lost()
        if isinstance(step, ParsedChat):
            if self.keys.intersection(step.keys):
                self.flush_batch()
            self.keys.update(step.keys)
            self.line_count += len(step.lines)
            self.character_count += sum(len(text.content) for line in step.lines for text in line.texts)
        self.steps.append(step)
        is_full = self.line_count + len(self.steps) >= BATCH_LINES or self.character_count >= BATCH_CHARACTERS
        if is_full or isinstance(step, Asset):
            self.flush_batch()

    def flush_batch(self) -> None:
        steps, self.steps, self.keys, self.line_count, self.character_count = self.steps, [], set(), 0, 0
        with self.lease.open_transaction(attempts=0):
            for step in steps:
                if isinstance(step, SkippedItem):
                    self.report.add_skipped(step, character_id=self.assets.find_row_id(Character, step.card))
                elif isinstance(step, IgnoredFile):
                    self.report.left_out[step.category] += 1
                elif isinstance(step, Asset) and self.archive:
                    self.assets.add_asset(step, self.archive)
            chats = [step for step in steps if isinstance(step, ParsedChat)]
            store_chats(self.lease.job, chats, self.assets, self.report)
            self.lease.job.cursor += len(steps)
            self.report.save()


def _split_step(step: Step) -> Iterator[Step]:
    """Split a chat into steps of BATCH_LINES lines, which are stored as successive exports of a growing chat."""
    if not isinstance(step, ParsedChat):
        yield step
        return
    step.fill_dates_and_witnesses()
    yield replace(step, lines=step.lines[:BATCH_LINES])
    continuation = replace(step, skipped=[], left_out=type(step.left_out)(), variables={})
    for start in range(BATCH_LINES, len(step.lines), BATCH_LINES):
        yield replace(continuation, lines=step.lines[start : start + BATCH_LINES])
