"""A synchronous worker that consumes messages from the real broker and runs their tasks in the test process."""

import pytest

from memoryproject.celery import app
from memoryproject.core.jobs.queue import periodic_poll


class Worker:
    def drain_queues(self, queues=("index", "model")):
        """Drain `queues` and return their messages as (task name, arguments)."""
        tasks = []
        with app.connection_for_read() as connection:
            for name in queues:
                while message := connection.default_channel.basic_get(name, no_ack=True):
                    tasks.append((message.headers["task"], message.decode()[0]))
        return tasks

    def run_task(self, task):
        name, arguments = task
        app.tasks[name](*arguments)

    def run(self, queues=("index", "model")):
        """Run tasks until `queues` are empty."""
        for _ in range(1000):
            if not (tasks := self.drain_queues(queues)):
                return
            for task in tasks:
                self.run_task(task)
        raise AssertionError(f"The queues {queues} are not empty after 1000 rounds: tasks keep enqueuing each other.")

    def poll_and_run(self):
        periodic_poll.send(None)
        self.run()


@pytest.fixture
def worker(db):
    app.loader.import_default_modules()
    worker = Worker()
    worker.drain_queues()
    return worker
