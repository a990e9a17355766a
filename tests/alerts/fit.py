"""How much a reader must get through before an alert's first command."""

import textwrap

from msgspec import convert

from undrift.alerts.message import AlertView
from undrift.alerts.text import body


def lines_before_commands(email):
    head = email[: email.index("\n    undrift ")]
    return sum(len(textwrap.wrap(line, 100)) or 1 for line in head.split("\n"))


def assert_all_fit(alerts):
    for alert in (convert(dict(alert), AlertView) for alert in alerts if alert["total"] == 1):
        assert lines_before_commands(body(alert)) <= 12, body(alert)
        assert all(f"--account {alert.account}" in one.command for one in alert.incidents[0].commands)
