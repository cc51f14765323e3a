"""Prometheus's own tool, on the metrics and the alert rules."""

import subprocess
import urllib.request
from pathlib import Path

RULES = Path(__file__).parents[2] / "monitoring"


def test_every_alarm_fires_for_a_daemon_in_trouble_and_none_for_one_that_is_well():
    subprocess.run(["promtool", "test", "rules", RULES / "alerts.test.yml"], check=True)


def test_the_metrics_are_well_formed(start):
    daemon = start(("bank", "ledger"), ("other", "ledger"))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = direct.open(f"{daemon.url}/metrics").read().decode()
    assert text.count("sumac_oldest_unproved_age_seconds{") == 2
    found = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    # It reads the format before OpenMetrics, in which a counter's help is under the name with _total.
    assert [line for line in found.stderr.splitlines() if not line.endswith("_total no help text")] == []
