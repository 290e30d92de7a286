import sys

import pytest

from memoryproject.embedded.downloads import ERROR_PREFIX, Download
from memoryproject.embedded.errors import StartupError
from tests.support.server import wait_until


def start_download(program, data_dir):
    download = Download("trial", [], data_dir)
    download.child.command = [sys.executable, "-c", program]
    download.start(None)
    return download


def test_error_message_is_not_shown_as_progress(tmp_path):
    exit_flag = tmp_path / "exit_flag"
    download = start_download(
        f"import os, time; print('Downloading: 5%\\n{ERROR_PREFIX}No network.\\nsocket detail')\n"
        f"while not os.path.exists({str(exit_flag)!r}): time.sleep(0.01)\n"
        "raise SystemExit(1)",
        tmp_path,
    )
    try:
        wait_until(lambda: "socket detail" in download.child.log_path.read_text())
        assert not download.poll()
        assert download.status_line == "Downloading: 5%"

        exit_flag.touch()
        with pytest.raises(StartupError, match=r"\ANo network\.\Z"):
            wait_until(download.poll)
    finally:
        download.child.stop()


def test_crash_message_names_log_file(tmp_path):
    download = start_download("print('Downloading: 5%'); 1 / 0", tmp_path)

    with pytest.raises(StartupError, match=r"interrupted \(more in .*download-trial\.log"):
        wait_until(download.poll)
