"""The command's work within this process, which is far quicker than starting one."""

import io

from microtess.command import running
from microtess.command.arguments import parser
from microtess_addon import command


def summary_of(*words, name="tessellate"):
    """What `microtess NAME --json` would print."""
    summary = {"triangles": 0, "warnings": [], "errors": [], "skipped": [], "files": []}
    arguments = parser().parse_args([name, *map(str, words)])
    log = io.StringIO()
    running.run(command.COMMANDS[name](arguments), summary, log)
    return summary | {"log": log.getvalue()}


def tessellate(*words):
    """The summary of a run that must succeed."""
    summary = summary_of(*words)
    assert not summary["errors"], summary["log"]
    return summary
