"""The archive as users meet it: real roles, Redis, PostgreSQL, the client and the command line."""

import json
import secrets
import subprocess
from functools import partial
from pathlib import Path

import pytest

from stepwell import Client
from stepwell.client.errors import StepwellError
from tests.archive.world import CUSTOMER, fails_until_redriven, spread
from tests.support.fleet import STEPWELL, Fleet, chain, get
from tests.support.postgresql import PostgreSQL
from tests.support.processes import Redis
from tests.support.servers import Cluster
from tests.support.waiting import until

HANDLERS = Path(__file__).with_name("handlers.py")
CARD, PERSON = "4111-1111-1111-1111", "ada@example.com"


def command(fleet, *arguments):
    line = [*STEPWELL, *arguments, "--endpoint", fleet.endpoint]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def emptied(redis, fleet):
    until(lambda: not redis.client().keys(f"{{{fleet.namespace}:*/executions"), 60)


def test_orders_are_archived_encrypted_found_and_erased(tmp_path, redis_server, postgresql_server):
    (keys := tmp_path / "keys").write_text(json.dumps([{"id": "k", "key": secrets.token_hex(32)}]))
    common = ["--archive", postgresql_server.url, "--encryption-keys", keys]
    with (
        Fleet(tmp_path, redis_server.url, "--handlers", HANDLERS, common=common) as fleet,
        Client(fleet.endpoint) as client,
    ):
        definition = chain("label", "label-apart", fails_until_redriven())
        machine = fleet.create(definition, name="order", tags=CUSTOMER)
        arn = fleet.start(machine, {"customer": {"id": PERSON}, "card": CARD}, name="o1")
        history = fleet.closed(arn) and fleet.history(arn)
        emptied(redis_server, fleet)
        assert fleet.history(arn) == history
        assert client.describe(arn).attributes == {
            "customer": PERSON,
            "parcel": "7",
            "late": "true",
        }
        stored = postgresql_server.sql(
            f"""SELECT encode(summary || data, 'escape') FROM "{fleet.namespace}".executions"""
        )
        assert stored.startswith("\\301key") and CARD not in stored and PERSON not in stored
        assert "o1" in command(
            fleet, "list", "--where", f"customer={PERSON}", "--where", "parcel=7"
        )
        assert "States.QueryEvaluationError" in command(fleet, "failures")
        client.redrive(arn)
        assert client.wait(arn).output["card"] == CARD
        emptied(redis_server, fleet)
        assert json.loads(command(fleet, "count", "order", "--json"))["counts"]["SUCCEEDED"] == 1
        assert "Erased 1" in command(fleet, "erase", "--where", f"customer={PERSON}", "--yes")
        assert client.count().total == 0
        operations = [entry.operation for entry in client.audit()]
        assert operations == ["EraseExecutions", "RedriveExecution", "CreateStateMachine"]
        trail = command(fleet, "audit")
        assert "127.0.0.1" in trail and "attributes=customer" in trail and PERSON not in trail
        second = fleet.add("scheduler", "--retention", "10s")
        assert second.popen.wait(60) == 2 and "--shorten-retention" in second.log


@pytest.mark.long
def test_postgresql_is_killed_and_both_servers_are_restored_from_backups(tmp_path):
    run = partial(subprocess.run, check=True, capture_output=True)
    with PostgreSQL() as postgresql:
        with (
            Redis(tmp_path / "old", "--repl-diskless-sync-delay", 0) as redis,
            Fleet(tmp_path, redis.url, common=["--archive", postgresql.url]) as fleet,
            Client(fleet.endpoint, retry_seconds=0) as client,
        ):
            machine = fleet.create(chain({"Type": "Pass"}), name="m")
            fleet.closed(fleet.start(machine, name="before"))
            emptied(redis, fleet)
            postgresql.kill()
            fleet.closed(fleet.start(machine, name="during"))
            until(lambda: "archive_reachable 0" in get(f"{fleet.scheduler.url}/metrics")[1])
            with pytest.raises(StepwellError, match="is unavailable"):
                client.describe("m:before")
            postgresql.start()
            emptied(redis, fleet)
            run(["redis-cli", "-h", "127.0.0.1", "-p", str(redis.port), "--rdb", tmp_path / "rdb"])
            fleet.closed(fleet.start(machine, name="between"))
            emptied(redis, fleet)
            run(["pg_dump", "-Fc", "-f", tmp_path / "dump", postgresql.url])
        (data := tmp_path / "new" / f"redis-{redis.port}").mkdir(parents=True)
        (tmp_path / "rdb").rename(data / "appendonly.aof")
        postgresql.sql("CREATE DATABASE restored")
        url = postgresql.url.removesuffix("postgres") + "restored"
        run(["pg_restore", "-d", url, tmp_path / "dump"])
        common = ["--archive", url, "--namespace", fleet.namespace]
        with (
            Redis(data.parent, port=redis.port) as redis,
            Fleet(data.parent, redis.url, common=common) as fleet,
            Client(fleet.endpoint) as client,
        ):
            until(lambda: "archive_reachable 1" in get(f"{fleet.scheduler.url}/metrics")[1])
            until(
                lambda: "\nstepwell_archive_lag_seconds" in get(f"{fleet.scheduler.url}/metrics")[1]
            )
            assert [one.name for one in client.list()] == ["between", "during", "before"]
            with pytest.raises(StepwellError, match="Already Exists"):
                client.start("m", name="between")


@pytest.mark.long
def test_families_move_from_a_cluster_and_come_back(tmp_path, postgresql_server):
    with (
        Cluster(tmp_path, masters=3) as cluster,
        Fleet(tmp_path, cluster.url, common=["--archive", postgresql_server.url]) as fleet,
        Client(fleet.endpoint) as client,
    ):
        each = spread(fails_until_redriven("$states.input = 2"), "each") | {"ItemsPath": "$.items"}
        mapped = fleet.create(chain(each), name="mapped", tags=CUSTOMER)
        plain = fleet.create(chain({"Type": "Pass"}), name="plain")
        items, names = list(range(40)), [f"é😀{number}" for number in range(100)]
        arn = fleet.start(mapped, {"customer": {"id": "\0😀"}, "items": items}, name="family")
        for name in names:
            fleet.start(plain, name=name)
        history = fleet.closed(arn) and fleet.history(arn)

        def emptied_everywhere():
            kept = f"{{{fleet.namespace}:[0-9]*}}:[xhmp]*"
            until(lambda: not any(node.client().keys(kept) for node in cluster.nodes), 60)

        emptied_everywhere()
        assert fleet.history(arn) == history and client.count().total == 101
        assert sorted(one.name for one in client.list("plain")) == sorted(names)
        for name in names:
            with pytest.raises(StepwellError, match="Already Exists"):
                client.start("plain", name=name)
        client.redrive(arn)
        assert client.wait(arn).output == items
        emptied_everywhere()
        [run] = fleet.sfn.list_map_runs(executionArn=arn)["mapRuns"]
        children = fleet.sfn.list_executions(mapRunArn=run["mapRunArn"])["executions"]
        assert [child["status"] for child in children] == ["SUCCEEDED"] * 40
        erased = fleet.call("Stepwell.EraseExecutions", {"attributes": {"customer": "\0😀"}})
        assert [one["name"] for one in erased[1]["executions"]] == ["family"]
        assert postgresql_server.sql(f'SELECT count(*) FROM "{fleet.namespace}".members') == "0"
        assert client.count().total == 100
        assert not [role.log for role in fleet.roles if "Traceback" in role.log]
