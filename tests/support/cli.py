"""The admin's commands, run as a person runs them."""

import json


class Cli:
    """`process` is a `BridgeProcess`, running or not. Keywords in capitals are environment variables."""

    def __init__(self, process):
        self._process = process

    def run(self, *argv, status=0, **variables):
        __tracebackhide__ = True
        done = self._process.cli(*argv, **variables)
        assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def items(self, *argv, **arguments):
        __tracebackhide__ = True
        return json.loads(self.run(*argv, "-o", "json", **arguments).stdout)["items"]

    def error(self, *argv, **variables):
        """The one line that a command which fails must print."""
        __tracebackhide__ = True
        (line,) = self.run(*argv, status=1, **variables).stderr.splitlines()
        return line
