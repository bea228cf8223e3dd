import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agent.conftest import stub  # noqa: F401

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path):
    def run_one(name, *arguments):
        done = subprocess.run(
            [sys.executable, EXAMPLES / name, *arguments],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run_one


def test_the_support_agent_keeps_two_shops_apart_and_erases_in_only_one(run):
    _, acme, globex, erasure = run("support_agent.py").split("\nada at ")
    assert "approves refund {'order': 7})\nagent: Order 7 is refunded." in acme
    assert "{'name': 'Ada', 'contact_by': 'email'}" in acme
    assert "only store credit.\n  (record: None)" in globex
    assert re.search(r"exported [1-9]", erasure)
    assert "{'acme': [], 'globex': ['ada']}" in erasure


def test_the_assistant_knows_the_home_of_today_and_that_of_march(run):
    printed = run("personal_assistant.py")
    assert "Where do I live?\nassistant: In Lyon." in printed
    assert "Where did I live in March?\nassistant: In Ghent." in printed


def test_the_coding_agent_is_killed_and_still_finishes_its_500_steps(run):
    printed = run("coding_agent.py")
    assert re.search(r"Killed \(exit code -\d+\) after \d{3} tool steps. module_\d+.py calls", printed)
    assert int(re.search(r"Finished after (\d+) tool steps. The check passes.", printed)[1]) >= 500
    assert 2000 < max(map(int, re.findall(r"(\d+) tokens", printed))) <= 8000
    assert printed.endswith("progress.md: Edited module_250.py, and all before it.\n")


def test_a_model_named_on_the_command_line_is_asked_and_shown_both_homes(run, stub):  # noqa: F811
    for reply in ("One.", "Two.", "Three."):
        stub.will_say(content=reply)
    printed = run("personal_assistant.py", "--model", "mine", "--base-url", stub.url)
    assert printed.endswith("assistant: Three.\n")
    assert stub.requests[-1]["model"] == "mine"
    assert all(city in stub.requests[-1]["messages"][-1]["content"] for city in ("Ghent", "Lyon"))
