from dataclasses import replace
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from memoryproject.accounts.models import User
from memoryproject.llm.errors import InvalidOutputError, ModelDeclinedError, ModelError, OutputTruncatedError
from memoryproject.llm.routing import build_model, find_best_match, load_routes, resolve_model
from usermemory.learning.client import ExtractionClient

from . import score


class Command(BaseCommand):
    help = "Scores the facts and profile items that a model learns from 76 model-labelled turns. Stores none of them."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--connection", type=int, help="A connection's id. By default, the fast role's.")
        parser.add_argument("--model", default="", help="One of the models that it offers.")
        parser.add_argument(
            "--wording", choices=["model", "user"], help="Whose words to keep. By default, as in chats."
        )
        parser.add_argument("--only", choices=["facts", "profile"])

    def handle(self, *args: Any, **options: Any) -> None:
        client = self.create_client(options["connection"], options["model"])
        if options["wording"]:
            client = replace(client, quotes_only=options["wording"] == "user")
        self.stdout.write(f"{client.model.name}, in the {'user' if client.quotes_only else 'model'}'s words")
        stages = {
            "facts": (score.extract_fact_texts, score.build_fact_labels),
            "profile": (score.extract_profile_texts, score.build_profile_labels),
        }
        for name in [options["only"]] if options["only"] else stages:
            metrics, (extract_texts, build_labels) = score.Metrics(), stages[name]
            for number, turn in enumerate(score.load_turns(), 1):
                try:
                    texts = extract_texts(replace(client, purpose=name), turn)
                except OutputTruncatedError, ModelDeclinedError, InvalidOutputError:
                    metrics.failed_call_count += 1
                    texts = []
                except ModelError as error:
                    raise CommandError(str(error)) from None
                correct_texts = metrics.record_turn(texts, build_labels(turn))
                for text in texts if options["verbosity"] > 1 else []:
                    verdict = "right" if text in correct_texts else "WRONG"
                    self.stdout.write(f"{number:2} {turn['kind']:12} {verdict}  {text}")
            self.stdout.write(f"{name}: {metrics}")

    def create_client(self, connection_id: int | None, name: str) -> ExtractionClient:
        model = resolve_model("fast")
        if connection_id is not None or name:
            offered = [listed for listed in load_routes().offered if connection_id in (None, listed.connection_id)]
            if not (listed_model := find_best_match(name, offered) if name else next(iter(offered), None)):
                raise CommandError("No such model is offered. Settings, Models lists those that are.")
            model = build_model(listed_model)
        # The calls cost money, so their usage is recorded for the first staff account.
        staff = User.objects.filter(is_staff=True).order_by("pk").first()
        return ExtractionClient.for_purpose(staff.pk if staff else 0, "facts", model)
