"""Installs programs from conda-forge into CACHE_DIR."""

import asyncio
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.progress import Progress, ProgressCallback, lock_cache_directory


@dataclass(frozen=True)
class Bundle:
    directory_name: str
    title: str
    specs: tuple[str, ...]

    def prefix(self, cache_dir: Path) -> Path:
        return cache_dir / "programs" / self.directory_name

    def is_installed(self, cache_dir: Path) -> bool:
        return (self.prefix(cache_dir) / "complete").exists()


# The Postgres major version is pinned because it determines the on-disk format.
STORES_BUNDLE = Bundle("stores-18", "Postgres and Valkey", ("postgresql 18.*", "pgvector >=0.8", "valkey-server >=8"))
# llama.cpp's options change often, so it is pinned to the tested build. Only Linux has a `cpu` variant.
LLAMA_SPEC = "llama.cpp ==9222 cpu*" if sys.platform == "linux" else "llama.cpp ==9222"
LLAMA_BUNDLE = Bundle("llama-9222", "llama.cpp", (LLAMA_SPEC,))


def install_bundle(bundle: Bundle, cache_dir: Path, on_progress: ProgressCallback) -> None:
    prefix = bundle.prefix(cache_dir)
    with lock_cache_directory(prefix, on_progress):
        if bundle.is_installed(cache_dir):
            return
        # Packages that an interrupted run downloaded remain in the package cache.
        shutil.rmtree(prefix, ignore_errors=True)
        on_progress(f"Downloading {bundle.title}")
        asyncio.run(_install_packages(bundle, cache_dir, on_progress))
        (prefix / "complete").touch()


async def _install_packages(bundle: Bundle, cache_dir: Path, on_progress: ProgressCallback) -> None:
    import rattler
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    from memoryproject.embedded.package_progress import PackageProgress

    channel = os.environ.get("CONDA_CHANNEL") or "conda-forge"
    client = rattler.Client.default_client(max_retries=1)
    try:
        records = await rattler.solve(
            [channel],
            bundle.specs,
            gateway=rattler.Gateway(cache_dir=cache_dir / "conda" / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        sizes = {record.name.normalized: record.size or 0 for record in records}
        progress = Progress(f"Downloading {bundle.title}", sum(sizes.values()), on_progress)
        await rattler.install(
            records,
            bundle.prefix(cache_dir),
            cache_dir=cache_dir / "conda" / "packages",
            client=client,
            reporter=PackageProgress(sizes, progress),  # type: ignore[abstract]
        )
    except GatewayError as error:
        raise StartupError(
            f"Cannot download {bundle.title}: {channel} does not answer. Check the network, which is needed this once."
        ) from error
    except SolverError as error:
        raise StartupError(
            f"{channel} has no {bundle.title} for this system. Use services of your own: see docs/operating.md."
        ) from error
    except InstallerError as error:
        raise StartupError(
            f"Cannot install {bundle.title}: {str(error).splitlines()[0]}. "
            f"Check the network and the free space in {cache_dir}."
        ) from error
