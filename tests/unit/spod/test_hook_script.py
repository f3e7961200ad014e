"""sbridge-hook against a bridge that gives scripted answers."""

import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.spod import PLUGINS
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="the hook needs curl")


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        self.send_response(200 if answer else 503)
        self.end_headers()
        self.wfile.write(answer.encode())

    do_POST = do_GET


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hook(server, tmp_path):
    """Returns the hook's exit status, and what it would have told scontrol."""

    def run(context, *answers, seconds=60):
        server.answers = list(answers)
        (tmp_path / "sbridge.conf").write_text(
            f'\ufeffSBRIDGE_URL = "http://127.0.0.1:{server.server_port}/" \r\n#SBRIDGE_CA_FILE=/none\r\n'
            f"sbridge_fence_seconds={seconds}\r\nSBRIDGE_SCONTROL=echo"
        )
        variables = {"SLURM_CONF": tmp_path / "slurm.conf", "SLURM_JOB_ID": "7", "SLURMD_NODENAME": "a"}
        variables["SLURM_SCRIPT_CONTEXT"] = context
        done = subprocess.run([PLUGINS / "sbridge-hook"], env=variables, capture_output=True, text=True)
        return done.returncode, done.stdout

    return run


def test_the_fence_asks_past_a_standby_and_a_restart_until_the_node_is_clear(hook, server):
    assert hook("prolog_slurmd", "", "held 5", "", "clear") == (0, "")
    assert server.asked == ["/hooks/v1/jobs/7/prolog/a"] * 4


def test_the_fence_is_open_while_no_bridge_leads(hook):
    assert hook("prolog_slurmd", "") == (0, "")


@pytest.mark.parametrize(("context", "status"), [("prolog_slurmd", 1), ("epilog_slurmd", 0)])
def test_the_fence_drains_at_its_limit(hook, context, status):
    reason = "sbridge fence: pods of job 5 did not stop within 0 s"
    assert hook(context, "held 5", seconds=0) == (status, f"update NodeName=a State=DRAIN Reason={reason}\n")


def test_the_notifier_finds_the_leader(hook, server):
    assert hook("epilog_slurmctld", "", "accepted") == (0, "")
    eventually(lambda: server.asked, ["/hooks/v1/jobs/7/changed"] * 2)
