"""Downloads a conda-forge package, and all that it needs, into a folder."""

import os
import shutil
import sys
from pathlib import Path

import rattler
from rattler.install import InstallerReporter


async def install(spec: str, prefix: Path) -> None:
    print(f"Fetching {spec} from conda-forge into {prefix}. This happens once.", file=sys.stderr)
    downloads = prefix / ".downloads"
    packages = await rattler.solve(
        [os.environ.get("SDP_CONDA_MIRROR") or "conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    bar = _ProgressBar(sum(package.size or 0 for package in packages))  # type: ignore[abstract]
    await rattler.install(packages, prefix, cache_dir=downloads / "packages", reporter=bar)
    shutil.rmtree(downloads)


class _ProgressBar(InstallerReporter):
    """Prints a line for each tenth. A bar that redraws itself would fight with a run's own live display."""

    def __init__(self, total_bytes: int) -> None:
        self._total = total_bytes
        self._received: dict[int, int] = {}
        self._tenths = 0

    # Rattler passes the numbers that these two return on to the next call, which tells downloads apart.
    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        done = sum(self._received.values())
        if self._total and (tenths := 10 * done // self._total) > self._tenths:
            self._tenths = tenths
            print(f"  [{'###' * tenths:.<30}] {done / 1e6:.0f} of {self._total / 1e6:.0f} MB", file=sys.stderr)
