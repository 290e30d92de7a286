from typing import Any

from django.core.management import BaseCommand

from memoryproject.embedded.doctor import run_checks


class Command(BaseCommand):
    help = "Check this installation and print how to fix each problem. The exit status is 1 if a check fails."
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        has_failure = False
        for result in run_checks():
            line = f"{result.status:<8} {result.subject:<12} {result.text}"
            has_failure |= result.status == "WRONG"
            self.stdout.write(self.style.ERROR(line) if result.status == "WRONG" else line)
        if has_failure:
            raise SystemExit(1)
