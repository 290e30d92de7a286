"""Installs the project into a new virtual environment, and tests it with the checkout as the working directory.

python -m tests.installed        from a wheel, reusing this environment's dependencies
python -m tests.installed git    from the last commit's git URL, with its own dependencies
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
from pathlib import Path

import httpx2

from tests.support.client import AccountClient
from tests.support.server import ROOT, Server, wait_until
from tests.support.standin import StandIn

WHEEL = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
PACKAGES = WHEEL["packages"]
PASSWORD = "correct horse battery"
FACT = "My cat is called Miso and she is afraid of the vacuum cleaner."


def install_project(directory, from_git):
    """Create a virtual environment in `directory`, install the project, and return its site-packages path."""
    venv.create(directory)
    site_packages = Path(sysconfig.get_path("purelib", vars={"base": directory}))
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "--python", directory / "bin/python"]
    if from_git:
        subprocess.run([*pip, "install", f"git+{ROOT.as_uri()}"], check=True)
    else:
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=ROOT, check=True
        )
        (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        # With no index, a dependency that the wheel names and requirements.txt does not is an error.
        subprocess.run([*pip, "install", "--no-index", *directory.glob("*.whl")], check=True)
    return site_packages


def check_files(site_packages):
    package_directories = {name: name for name in PACKAGES}
    for source, target in (package_directories | WHEEL["force-include"]).items():
        assert not [*(site_packages / target).rglob("tests")], f"{target} ships its tests"
        for path in (ROOT / source).rglob("*"):
            relative_path = path.relative_to(ROOT / source)
            if path.is_file() and not {"tests", "__pycache__"} & {*relative_path.parts}:
                assert (site_packages / target / relative_path).exists(), f"{relative_path} is missing"


def check_import_locations(server, site_packages):
    """The working directory has a package with the name of each installed one, and none of them may be imported."""
    program = f"for name in {PACKAGES}: print(__import__(name).__path__[0])"
    result = server.manage("shell", "--no-imports", "--command", program)
    assert result.stdout.splitlines() == [str(site_packages / name) for name in PACKAGES], result.stdout + result.stderr
    # granian and Celery prepend their working directory to sys.path.
    for pattern in ["granian", "index@", "model@"]:
        assert Path(server.find_child(pattern).cwd()) == site_packages


def check_pages(server):
    """Create the first account, then load the sidebar's pages, the admin and their static files."""
    with httpx2.Client(base_url=server.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
        browser.get(server.link).raise_for_status()
        form = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD}
        home = browser.post(server.link, data=form | {"csrfmiddlewaretoken": browser.cookies["memoryproject_csrf"]})
        assert "New chat" in home.text, home.text
        pages = {"/admin/", "/api/docs", "/api/schema", *re.findall(r'<a [^>]*href="(/[^"]*)"', home.text)}
        html = "".join(browser.get(page).raise_for_status().text for page in pages)
        static_urls = set(re.findall(r'"(/static/[^"#]+)', html))
        for url in static_urls:
            browser.get(url).raise_for_status()
    assert {"/characters", "/stories", "/memory"} <= pages and "/static/style.css" in static_urls
    return len(pages), len(static_urls)


def check_product(server, model):
    with AccountClient(server.url, server.issue_token("ada")) as account:
        example = account.call("POST", "/api/characters/example")
        assert account.get(f"/api/characters/{example['id']}/card.png").content.startswith(b"\x89PNG")
        assert account.send_in_new_chat("Good evening.", characters=[example["id"]])["content"] == model.default

        account.send_in_new_chat(FACT)
        account.wait_until_indexed()
        account.send_in_new_chat("What is my cat called?")
        assert any("What is my cat called?" in request.text and FACT in request.text for request in model.requests)
        wait_until(lambda: any(request.schema_name == "Title" for request in model.requests), explain=server.read_logs)
    doctor_result = server.manage("doctor")
    assert doctor_result.returncode == 0, doctor_result.stdout + doctor_result.stderr


def main():
    os.chdir(ROOT)
    with tempfile.TemporaryDirectory() as temporary_directory, StandIn() as model:
        directory = Path(temporary_directory).resolve()
        site_packages = install_project(directory / "venv", from_git=sys.argv[1:] == ["git"])
        check_files(site_packages)
        environment = model.env | {"PYTHONPATH": "", "MEMORY_DEADLINE_SECONDS": 60}
        with Server(directory / "data", environment, program=[directory / "venv/bin/memoryproject"]) as server:
            page_count, file_count = check_pages(server)
            check_product(server, model)
            check_import_locations(server, site_packages)
            assert "Traceback" not in server.read_logs(), server.read_logs()
    print(f"Installed, it served {page_count} pages and {file_count} static files, chatted and remembered.")


if __name__ == "__main__":
    main()
