from rattler.install import InstallerReporter

from memoryproject.embedded.progress import Progress


class PackageProgress(InstallerReporter):
    """Sums the progress of rattler's concurrent package downloads."""

    def __init__(self, sizes: dict[str, int], progress: Progress) -> None:
        self.package_names = list(sizes)
        self.sizes = list(sizes.values())
        self.downloaded_bytes = [0] * len(sizes)
        self.progress = progress

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return self.package_names.index(package_name)

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.downloaded_bytes[download_idx] = progress
        self.progress.update_bytes(sum(self.downloaded_bytes))

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self.on_download_progress(cache_entry, self.sizes[cache_entry], None)
