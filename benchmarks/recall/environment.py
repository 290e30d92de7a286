import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import django
from django.core.management import call_command


@contextmanager
def setup_temporary_django(keep_directory: Path | None = None) -> Iterator[Path]:
    """Set up Django on a separate DATA_DIR, which is temporary unless `keep_directory` is given."""
    for name in [name for name in os.environ if name.startswith(("MEMORY_", "DATABASE_URL", "REDIS_URL"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="recall-") as directory:
        data_dir = Path(keep_directory or directory, "benchmark-data").resolve()
        # As `serve` sets it for its own processes.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        os.environ.update(DATA_DIR=str(data_dir), DJANGO_SETTINGS_MODULE="memoryproject.settings")
        django.setup()
        call_command("fetch_embedder")
        yield data_dir


def print_metrics(title: str, metrics: dict[str, float]) -> None:
    print(f"\n{title} (load average {os.getloadavg()[0]:.1f})")
    print(*(f"  {name:36}{value:9.2f}" for name, value in metrics.items()), sep="\n", flush=True)
