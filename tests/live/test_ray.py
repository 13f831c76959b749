import json
import os
from pathlib import Path

import pytest

from tests.support.wires import CHAT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_workers_share_one_limit_and_one_cache(server, redis_url, tmp_path, monkeypatch):
    for name, value in {
        "OPENAI_BASE_URL": server.url,
        "RAY_USAGE_STATS_ENABLED": "0",
        "PYTHONPATH": str(Path.cwd()),
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps Ray on loopback
    if not os.environ.get("CHATLANE_CI"):
        pytest.importorskip("ray")
    import ray

    from examples.ray_data import classify

    server.answer(CHAT.echo)
    (tmp_path / "in.csv").write_text("text\n" + "".join(f"review {n}\n" for n in range(120)))
    ray.init(
        address="local",
        num_cpus=2,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        object_store_memory=200 << 20,
    )
    try:
        for run in ("first", "second"):
            classify(str(tmp_path / "in.csv"), str(tmp_path / run), "openai:demo", redis_url, 30)
            rows = [json.loads(line) for file in (tmp_path / run).iterdir() for line in file.read_text().splitlines()]
            assert sorted(row["answer"] for row in rows) == sorted(
                f"Positive or negative? review {n}" for n in range(120)
            )
    finally:
        ray.shutdown()
    assert len(server.requests) == 120
    assert 119 / (server.requests[-1].time - server.requests[0].time) <= 30 * 1.05
