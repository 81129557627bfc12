"""Archived executions answer as they did, and moving them loses and repeats nothing."""

import asyncio
from unittest import mock

import pytest

from stepwell_engine.archive import open_archive
from stepwell_engine.archive.rows import DAY, END_OF_TIME, HOUR
from stepwell_engine.errors import Refused, Unavailable, Unsuitable
from stepwell_engine.executions import names, signalling
from stepwell_engine.executions.reading import history_pages
from stepwell_engine.executions.records import Adopt, Parent, is_map_child
from stepwell_engine.flow import messages
from stepwell_engine.flow.tickets import UNKEYED, Granted, Leave, Ticket
from stepwell_engine.interpreter.execution import Head
from stepwell_engine.interpreter.messages import Redrive, Signal, Succeeded
from stepwell_engine.maprun import commands
from stepwell_engine.maprun.removal import remove_detached
from stepwell_engine.runtime.quarantine import QUARANTINE
from stepwell_engine.store.batch import TASKS, Batch
from stepwell_engine.store.sqlite import SqliteStore
from stepwell_engine.tasks.attempts import read_task
from stepwell_scheduler.archiver import Archiver
from stepwell_scheduler.retention import Retention, deletion, revisions
from stepwell_scheduler.retention.archived import ArchiveExpiry
from stepwell_scheduler.retention.period import retention_of, set_retention
from tests.archive.world import CUSTOMER, PASS, WAIT, archiving, fails_until_redriven, spread

WAIT_FOR_SIGNAL = "arn:aws:states:::stepwell:waitForSignal"
ORDER = {"customer": {"id": "c1"}, "notes": "".join(map(str, range(3000)))}
NESTED = spread(spread(fails_until_redriven("$states.input = 3"), "inner"), "outer")
NESTED["ItemProcessor"]["States"]["outer"]["ToleratedFailureCount"] = 0


async def everything(world, arn):
    """What each read says of an execution, and of all below it."""
    one = {"executionArn": arn}
    seen = [await world.describe(arn), await world.sfn("DescribeStateMachineForExecution", **one)]
    seen += [await world.sfn("GetExecutionHistory", **one, maxResults=1000)]
    seen += [page := await world.sfn("GetExecutionHistory", **one, maxResults=2, reverseOrder=True)]
    token = {"nextToken": page["nextToken"], "reverseOrder": True}
    seen += [await world.sfn("GetExecutionHistory", **one, **token)]
    for operation in ("DigestExecution", "QueryExecution", "ListCallbacks"):
        seen.append(await world.call(operation, **one))
    seen.append(await world.call("PickHistoryEvents", **one, events=[[0, 1]]))
    for run in (await world.sfn("ListMapRuns", **one))["mapRuns"]:
        run, token = {"mapRunArn": run["mapRunArn"]}, {}
        seen.append(await world.sfn("DescribeMapRun", **run))
        seen.append(await world.sfn("ListExecutions", **run, statusFilter="FAILED"))
        while token is not None:
            seen.append(page := await world.sfn("ListExecutions", **run, **token, maxResults=2))
            seen += [await everything(world, each["executionArn"]) for each in page["executions"]]
            token = {"nextToken": page["nextToken"]} if "nextToken" in page else None
    return seen


@archiving
async def test_every_read_is_unchanged_and_the_store_is_left_empty(world):
    long = await world.simple("long", *[PASS] * 150, fails_until_redriven(), tags=CUSTOMER)
    nested = await world.simple("nested", NESTED)
    arns = [await world.run(long, "a", ORDER), await world.run(nested, "b", [[1, 2], [3], [4]])]

    async def reads():
        listed = [await world.sfn("ListExecutions", stateMachineArn=one) for one in (long, nested)]
        totals = [await world.call(one) for one in ("ListMachineHealth", "CountExecutions")]
        described = [await everything(world, arn) for arn in arns]
        return listed, totals, described, await world.found(), await world.call("ListFailures")

    before = await reads()
    await world.archive()
    assert not world.stored() and world.archived()[0] == 2
    assert await reads() == before
    stopped = await world.sfn("StopExecution", executionArn=arns[0])
    assert stopped["stopDate"] == before[2][0][0]["stopDate"]


@archiving
async def test_a_history_goes_on_when_its_execution_moves_in_the_middle(world):
    arn = await world.run(await world.simple("long", *[PASS] * 2000), input=ORDER)
    origin, ids = (await world.api.executions.find(arn)).origin, []
    async for _, events in history_pages(world.node, origin, None, False, True):
        if not ids:
            await world.archive()
        ids += [event["id"] for event in events]
    assert ids == list(range(1, 4003))


@archiving
async def test_a_redrive_brings_it_back_with_its_children(world):
    machine = await world.simple("nested", NESTED)
    items = [[1, 2], [3, 5], list(range(4, 300))]
    arn = await world.run(machine, "x", items)
    await world.archive()
    await world.sfn("RedriveExecution", executionArn=arn)
    assert (await world.call("CountExecutions"))["total"] == 1
    assert (await world.closed(arn))["output"] == str(items).replace(" ", "")
    assert await world.names() == ["x"]
    await world.archive()
    assert [(row["name"], row["status"]) for row in await world.found()] == [("x", "SUCCEEDED")]
    assert not world.stored() and world.archived() == [1, 4 + 5 + 3 + 300]


@archiving
async def test_a_redrive_overtakes_the_removal_of_its_children(world):
    arn = await world.run(await world.simple("nested", NESTED), "x", [[1], [3]])
    mover = await world.mover()
    await asyncio.sleep(2)
    await mover.sweep()
    await mover.move_families()
    commit, paused, resumed = world.node.commit, asyncio.Event(), asyncio.Event()

    async def commit_late(batch, *store):
        if asyncio.current_task() is remover and not paused.is_set():
            paused.set()
            await resumed.wait()
        return await commit(batch, *store)

    world.node.commit, remover = commit_late, asyncio.create_task(remove_detached(world.node))
    await paused.wait()
    await world.sfn("RedriveExecution", executionArn=arn)
    assert (await world.closed(arn))["output"] == "[[1],[3]]"
    before = await everything(world, arn)
    resumed.set()
    await remover
    await world.archive()
    assert await everything(world, arn) == before


@archiving
async def test_a_redrive_between_the_copy_and_the_removal_wins(world):
    arn = await world.run(await world.simple("m", fails_until_redriven(), WAIT), "x")
    put, key = world.node.archive.put, (await world.api.executions.find(arn)).origin.key

    async def put_then_redrive(*arguments):
        assert await put(*arguments)
        await world.api.executions.tell(key, Redrive("token"))
        await asyncio.sleep(1)
        return True

    world.node.archive.put = put_then_redrive
    await world.archive()
    assert [row["status"] for row in await world.found()] == ["RUNNING"]
    assert await world.found(status="FAILED") == []


@archiving
async def test_a_crash_after_the_copy_lists_nothing_twice(world):
    machine = await world.simple("m", PASS)
    for name in "abc":
        await world.run(machine, name)
    mover = await world.mover()
    mover._remove = lambda closed: asyncio.sleep(2)
    await asyncio.sleep(2)
    await mover.sweep()
    assert world.stored() and await world.names(maxResults=2) == [*"cba"]
    await world.archive()
    assert world.archived() == [3, 0] and (await world.call("CountExecutions"))["total"] == 3


@archiving
async def test_restarts_signals_and_late_parents_find_it(world):
    signal = {"Type": "Task", "Resource": "arn:aws:states:::stepwell:waitForSignal"}
    machine = await world.simple("m", signal | {"Parameters": {"Name": "go"}}, PASS)
    arn = await world.start(machine, "x")
    sent = {"executionArn": arn, "name": "go", "payload": "7", "signalId": "once"}
    await world.call("SendSignal", **sent)
    output = (await world.closed(arn))["output"]
    await world.archive()
    await world.call("SendSignal", **sent)
    with pytest.raises(Refused, match="Not Running"):
        await world.call("SendSignal", **sent | {"signalId": "twice"})
    restart = {"executionArn": arn, "state": "s1", "name": "again"}
    again = await world.call("RestartExecution", **restart)
    assert (await world.closed(again["executionArn"]))["output"] == output
    await world.archive()
    assert await world.call("RestartExecution", **restart) == again
    key = (await world.api.executions.find(arn)).origin.key
    await world.api.executions.tell(key, Adopt(Parent(0, "xnone:parent", 1, "sync")))
    await asyncio.sleep(1)
    assert key in world.stored()
    await world.archive()
    assert not world.stored() and world.archived() == [2, 0]


@archiving
async def test_while_the_archive_is_down_only_what_needs_it_is_unavailable(world):
    machine = await world.simple("m", PASS)
    arn = await world.run(machine, "old")
    await world.archive()
    with world.outage():
        fresh = await world.run(machine, "fresh")
        assert await world.found(status="RUNNING") == []
        assert (await world.call("ListMachineHealth"))["archiveUnavailable"]
        with pytest.raises(Refused, match="Does Not Exist"):
            await world.describe(arn + "-never")
        erasing = world.call("EraseExecution", executionArn=fresh)
        for call in (world.describe(arn), world.start(machine, "old"), world.found(), erasing):
            with pytest.raises(Unavailable):
                await call
    assert await world.names() == ["fresh", "old"]
    with pytest.raises(Refused, match="Already Exists"):
        await world.start(machine, "old")


@archiving
async def test_a_role_without_the_right_archive_gives_no_wrong_answer(world):
    machine = await world.simple("m", PASS)
    arn = await world.run(machine, "old")
    await world.archive()
    for wrong, why in (None, "without --archive"), (open_archive("sqlite:///:memory:", ""), "not"):
        world.node.archive, world.node.archive_verified = wrong, False
        world.node.name_levels.clear()
        for call in (world.describe(arn), world.start(machine, "old"), world.found()):
            with pytest.raises(Unavailable, match=why):
                await call


@archiving
async def test_a_shared_fingerprint_refuses_no_free_name(world, monkeypatch):
    monkeypatch.setattr(names, "_fingerprint", lambda key: -7)
    machine = await world.simple("m", PASS)
    for name in "abcdefgh":
        await world.run(machine, name)
        await world.archive()
        with pytest.raises(Refused, match="Already Exists"):
            await world.start(machine, name)


@archiving
async def test_a_name_that_is_taken_and_archived_during_its_check_starts_once(world, monkeypatch):
    machine = await world.simple("m", PASS)
    await world.call("EraseExecution", executionArn=await archived_run(world, machine, "x"))
    get = world.node.archive.get

    async def get_slowly(*arguments):
        monkeypatch.undo()
        answer = await get(*arguments)
        await archived_run(world, machine, "x")
        return answer

    monkeypatch.setattr(world.node.archive, "get", get_slowly)
    with pytest.raises(Refused, match="Already Exists"):
        await world.start(machine, "x")


async def archived_run(world, machine, name):
    arn = await world.run(machine, name)
    await world.archive()
    return arn


@archiving
async def test_the_filter_grows_in_small_buckets_and_forgets_by_the_hour(world):
    node, keys = world.node, [f"xm:{number}" for number in range(6000)]
    for at in range(0, len(keys), 500):
        full = await names.add_names(node, batch := Batch(), keys[at : at + 500], at // 3000 * HOUR)
        assert await node.commit(batch)
        await names.grow(node, full)
    sql = "SELECT count(*) FROM records WHERE record LIKE 'names:%' GROUP BY part, record"
    assert max(node.store._tables._db.execute(sql))[0] <= 128
    await names.forget_names(node, "m", 2 * HOUR - 1)
    assert [one.hour for one in await names.sight(node, keys)] == [None] * 3000 + [1] * 3000
    await names.forget_names(node, "m", END_OF_TIME)
    assert not node.store._tables._db.execute(sql).fetchall()


@archiving
async def test_a_store_from_a_backup_learns_the_names_archived_since(world):
    machine, archiver = await world.simple("m", PASS), Archiver(world.node)
    await archiver._renew()
    await archived_run(world, machine, "x")
    await names.forget_names(
        world.node, (await world.node.catalog.machines.get("m")).id, END_OF_TIME
    )
    await archiver.sweep()
    with pytest.raises(Refused, match="Already Exists"):
        await world.start(machine, "x")


@archiving
async def test_expiry_follows_each_retention_and_frees_the_name(world):
    hour = [{"key": "stepwell:retention", "value": "1h"}]
    brief, usual = await world.simple("brief", NESTED, tags=hour), await world.simple("m", PASS)
    await world.run(brief, "a", [[1]])
    await archived_run(world, usual, "b")
    for days, left in (0, ["b", "a"]), (89, ["b"]), (2, []), (6, []):
        asyncio.get_running_loop().leap(days * DAY / 1000)
        await ArchiveExpiry(world.node).run()
        assert await world.names() == left
    assert world.archived() == [0, 0]
    with world.outage():
        await world.run(usual, "b")


@archiving
async def test_revisions_stay_for_archived_executions_and_go_with_the_machine(world, monkeypatch):
    monkeypatch.setattr(revisions, "GRACE_MS", -END_OF_TIME)
    monkeypatch.setattr(deletion, "GRACE_MS", 0)
    machine = await world.simple("m", NESTED)
    arn = await world.run(machine, "x", [[1]])
    await world.archive()
    await world.sfn("UpdateStateMachine", stateMachineArn=machine, roleArn="arn:other")
    pruner, retention = revisions.Revisions(world.node), Retention(world.node)
    for _ in range(2):
        await pruner.prune("m", -1000)
    world.node.catalog._compiled.clear()
    assert (await world.describe(arn))["status"] == "SUCCEEDED"
    await world.sfn("DeleteStateMachine", stateMachineArn=machine)
    for remaining in (1, 0):
        await asyncio.sleep(2)
        await retention.sweep()
        assert len(await world.node.catalog.deleted_machines.all()) == remaining
        await retention.expire_archived()
    assert world.archived() == [0, 0]


@archiving
async def test_retention_is_shortened_only_on_purpose(world):
    node = world.node
    await set_retention(node, None)
    with pytest.raises(Unsuitable, match=r"for 90d, and --retention 10s .* --shorten-retention"):
        await set_retention(node, 10_000)
    for wanted, shorten, days in (365 * DAY, False, 365), (None, True, 365), (DAY, True, 1):
        await set_retention(node, wanted, shorten=shorten)
        assert await retention_of(node) == days * DAY


@archiving
async def test_an_express_child_runs_again_when_its_first_step_is_slow(world):
    slow = fails_until_redriven("$sum([1..20000].($ * 2)) > 0")
    arn = await world.run(await world.simple("map", spread(slow, "each", "EXPRESS")), input=[1])
    await world.sfn("RedriveExecution", executionArn=arn)
    assert (await world.closed(arn))["redriveCount"] == 1


@archiving
async def test_a_job_is_stopped_when_its_start_is_reported_after_the_move(world):
    async def open_tasks():
        await asyncio.sleep(1)
        [tasks] = await world.node.store.read([(origin.partition, TASKS, None)])
        return [read_task(task) for task in tasks.values()]

    job = {"Type": "Task", "Resource": "arn:aws:states:::glue:startJobRun.sync"}
    arn = await world.start(await world.simple("job", job | {"Parameters": {"JobName": "j"}}))
    origin = (await world.api.executions.find(arn)).origin
    [submit] = await open_tasks()
    await world.sfn("StopExecution", executionArn=arn)
    await world.archive()
    started = b'{"JobRunId":"1"}'
    late = Succeeded(submit.attempt + 9, b"1"), Succeeded(submit.attempt, started)
    await world.api.executions.tell(origin.key, *late)
    assert [(task.stops_job, task.input) for task in await open_tasks()] == [(True, started)]


@archiving
async def test_a_signal_that_lags_behind_the_close_is_kept_for_a_redrive(world):
    pause, wait = {"Type": "Wait", "Seconds": 1}, {"Type": "Task", "Resource": WAIT_FOR_SIGNAL}
    wait["Parameters"] = {"Name": "go"}
    arn = await world.start(await world.simple("m", pause, fails_until_redriven(), wait))
    receive, caught_up = SqliteStore.receive, asyncio.Event()

    async def lagging(store, *arguments):
        inbound = await receive(store, *arguments)
        if any(b"late" in body for one in inbound for _, body in one.messages):
            await caught_up.wait()
        return inbound

    running = await world.api.executions.find(arn)
    await world.closed(arn)
    with (
        mock.patch.object(SqliteStore, "receive", lagging),
        mock.patch.object(signalling, "summary", lambda _: Head()),  # It read before the close.
    ):
        await asyncio.sleep(0.5)
        await signalling.send_signal(world.node, running, Signal("go", b'"late"'), "1")
        await world.archive()
    caught_up.set()
    await world.sfn("RedriveExecution", executionArn=arn)
    assert (await world.closed(arn))["output"] == '"late"'


@archiving
async def test_a_map_run_moves_and_comes_back_though_some_children_never_began(world):
    admit = commands.admit

    async def admit_only_the_first(node, launches, fences):
        await admit(node, launches[:1], fences)
        raise ValueError

    with mock.patch.object(commands, "admit", admit_only_the_first):
        arn = await world.run(await world.simple("m", spread(PASS, "each")), input=[1, 2, 3])
    await asyncio.sleep(1)
    before = await everything(world, arn)
    await world.archive()
    assert world.stored() == {QUARANTINE} and world.archived() == [1, 3]
    assert await everything(world, arn) == before
    await world.sfn("RedriveExecution", executionArn=arn)
    assert (await world.closed(arn))["redriveCount"] == 1
    await world.archive()
    assert world.stored() == {QUARANTINE}


@pytest.mark.parametrize("order", [1, -1])
@archiving
async def test_a_late_grant_and_a_redrive_in_one_turn_are_both_answered(world, order):
    arn = await archived_run(world, await world.simple("m", fails_until_redriven()), "x")
    origin = (await world.api.executions.find(arn)).origin
    late = Granted("cnone:m", str(Ticket(UNKEYED, origin.partition, 1, origin.key)))
    with mock.patch.object(messages, "write_to_limiter") as write:
        await world.api.executions.tell(origin.key, *[late, Redrive("token")][::order])
        await asyncio.sleep(1)
    assert (await world.describe(arn))["status"] == "SUCCEEDED"
    assert [call.args[1:3] for call in write.mock_calls] == [(late.limiter, Leave(late.ticket))]


@pytest.mark.parametrize("addressee", ["x", "m"], ids=["children", "Map Run"])
@archiving
async def test_a_start_that_lands_after_its_family_has_moved_starts_nothing(world, addressee):
    """A paused coordinator, or a slow network, may deliver a commit that was since repeated."""
    commit, starts = world.node.store.commit, []

    async def commit_and_keep(batch):
        keys = [key for writes in batch.values() for key, _ in writes.messages]
        if any(key[0] == addressee and is_map_child(key) for key in keys):
            starts.append(batch)
        return await commit(batch)

    with mock.patch.object(world.node.store, "commit", commit_and_keep):
        await world.run(await world.simple("m", spread(PASS, "each")), input=[1, 2, 3])
    await world.archive()
    for partition, writes in starts[0].items():  # On a Cluster, each lands by itself.
        late = Batch()
        late[partition] = writes
        await commit(late)
    await asyncio.sleep(5)
    assert not world.stored()


@archiving
async def test_a_restore_that_lands_after_the_next_move_brings_back_nothing(world):
    arn = await world.run(await world.simple("nested", NESTED), "x", [[1], [3]])
    await world.archive()
    commit, restores = world.node.store.commit, []

    async def commit_and_keep(batch):
        for partition, writes in batch.items():
            if any(expected[1:] == ("head", False) for expected in writes.expects):
                restores.append(late := Batch())
                late[partition] = writes
        return await commit(batch)

    with mock.patch.object(world.node.store, "commit", commit_and_keep):
        await world.sfn("RedriveExecution", executionArn=arn)
    await world.closed(arn)
    await world.archive()
    assert len(restores) >= 10 and not world.stored()
    for late in restores:
        await commit(late)
        assert not world.stored()


@archiving
async def test_an_execution_that_is_redriven_during_its_erasure_does_not_survive_it(world):
    arn = await world.run(await world.simple("nested", NESTED), "x", [[1], [3]])
    await world.archive()
    erase = world.node.archive.erase

    async def redrive_first(*arguments):
        await world.sfn("RedriveExecution", executionArn=arn)
        await world.closed(arn)
        return await erase(*arguments)

    with mock.patch.object(world.node.archive, "erase", redrive_first):
        await world.call("EraseExecution", executionArn=arn)
    assert not world.stored()
