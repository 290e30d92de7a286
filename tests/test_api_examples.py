import os
import re
import shutil
import subprocess
import zipfile

import pytest

from tests.support.server import ROOT


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="Install curl and jq to run this.")
@pytest.mark.parametrize("page", ["docs/api.md", "memoryproject/settings/api.md"])
def test_documented_shell_examples_succeed(live, tmp_path, page):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    environment = {"PATH": os.environ["PATH"], "URL": live.url, "TOKEN": live.issue_token(page[:4])}

    result = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script], env=environment, cwd=tmp_path, capture_output=True, timeout=120
    )

    assert result.returncode == 0, result.stderr.decode()[-1500:]
    assert zipfile.is_zipfile(tmp_path / "account.zip")
