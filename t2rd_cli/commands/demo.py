"""`t2rd demo`."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import closing

from t2rd.demo.server import LOOPBACK, listen, serving
from t2rd.workflows.options import MAX_SEED, PolicyOptions, option
from t2rd_cli import output
from t2rd_core.runtime.policy import Policy


class Options(PolicyOptions):
    policy: str = option(
        "The policy to begin with: a shipped one, a policy file or a run folder.", "pick-any"
    )
    port: int = option("The port to listen on, or 0 for any free one.", 0, "N", ge=0, le=65535)
    browser: bool = option("Open the page in your browser.", True)
    seed: int = option("The random seed of the first scene.", 0, "N", ge=0, le=MAX_SEED)


def run(options: Options) -> output.Result:
    with listen(options.port) as listener:
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        policy = Policy(options.policy, "cpu")

        from t2rd.demo.session import Session

        session = Session(options.policy, policy, options.seed, **options.sources(policy.path))
        with closing(session), serving(listener, session.inbox.put) as show:
            output.stderr.print(f"The demo is at {url}\nEnd it with Quit on the page, or Ctrl-C.")
            if options.browser:
                _open_browser(url)
            session.serve(show)
    arrived = sum(run["outcome"] == "arrived" for run in session.runs)
    output.stdout.print(f"{arrived} of {len(session.runs)} runs arrived.")
    return output.Result({"url": url, "runs": session.runs})


def _open_browser(url: str) -> None:
    """Apart from this command, so that it neither prints into our output nor gets our Ctrl-C."""
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", url],
        env=os.environ | {"TERM": ""},  # which rules out text browsers
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
