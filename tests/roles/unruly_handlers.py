"""Handlers that overrun, block and hang, and well-behaved neighbours for them."""

import asyncio
import ctypes
import os
import subprocess
import time
from pathlib import Path

import stepwell

TICK = "until [ -e $1.released ]; do echo $0 >> $1-ticks.noted; sleep 0.05; done"


def note(event, suffix="", line=""):
    with Path(f"{event['id']}{suffix}.noted").open("a") as file:
        file.write(f"{line}\n")


def is_released(event):
    return Path(f"{event['id']}.released").exists()


@stepwell.task("echo")
def echo(event):
    return event


@stepwell.task("hold")
def hold(event):
    note(event, line=os.getpid())
    while not is_released(event):
        time.sleep(0.02)


@stepwell.task("tick")
def tick(event, context):
    """Both it and a subprocess in a session of its own write their attempt's number."""
    if context.attempt > 1:
        return note(event, "-ticks", context.attempt)
    subprocess.Popen(["sh", "-c", TICK, "1", event["id"]], start_new_session=True)
    note(event, line=os.getpid())
    while not is_released(event):
        context.heartbeat()
        note(event, "-ticks", 1)
        time.sleep(0.05)
    return None


@stepwell.task("steps")
def steps(event, context):
    """Works for a second once released, so a stall that comes then delays its end."""
    note(event)
    while not is_released(event):
        context.heartbeat()
        time.sleep(0.05)
    for _ in range(20):
        context.heartbeat()
        time.sleep(0.05)


@stepwell.task("steps-async")
async def steps_async(event, context):
    note(event)
    while not is_released(event):
        context.heartbeat()
        await asyncio.sleep(0.05)
    for _ in range(20):
        context.heartbeat()
        await asyncio.sleep(0.05)


@stepwell.task("block-loop")
async def block_loop(event):
    Path(f"{event['id']}.released").touch()
    time.sleep(event["seconds"])
    note(event, "-effect")


@stepwell.task("hold-gil")
def hold_gil(event):
    Path(f"{event['id']}.released").touch()
    ctypes.PyDLL(None).sleep(event["seconds"])


@stepwell.task("hold-gil-async")
async def hold_gil_async(event):
    hold_gil(event)


@stepwell.task("overrun", timeout=1)
def overrun(event, context):
    if context.attempt > 1:
        return note(event, "-ticks", context.attempt)
    try:
        match event["how"]:
            case "sleep":
                time.sleep(2)
            case "spin":
                while True:
                    note(event, "-ticks", 1)
                    time.sleep(0.05)
            case "subprocess":
                subprocess.run(["sh", "-c", TICK, "1", event["id"]])
            case "background":
                os.system(f"sh -c '{TICK}' 1 {event['id']} &")
                time.sleep(2)
            case "swallow":
                try:  # noqa: SIM105
                    time.sleep(2)
                except BaseException:
                    pass
        note(event, "-effect")
    finally:
        note(event, "-cleaned")
    return None


@stepwell.task("hang")
def hang(event):
    time.sleep(1000)


@stepwell.task("hang-past-timeout", timeout=0.2)
def hang_past_timeout(event):
    note(event, line=os.getpid())
    time.sleep(1000)
