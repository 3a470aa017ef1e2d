"""The task model, on histories that are made to order."""

import random

import pytest

from kernel.datfile import (
    BLOCKED,
    DEAD,
    EVENTS,
    IDLE,
    PARENT,
    PREEMPTED,
    PROCESS,
    SLEEPING,
    SWITCH_FORMAT,
    THREAD,
    ZOMBIE,
    Dat,
)
from support import events


@pytest.fixture
def read(tmp_path):
    return lambda dat: events(dat.write(tmp_path / "t.dat"))


def family():
    """Process 10, a child of 5, with the thread 11."""
    dat = Dat()
    dat.exec(5, 5)
    dat.birth(5, 10, PROCESS)
    dat.switch(5, SLEEPING, 10)
    dat.birth(10, 11, THREAD)
    return dat


def test_a_birth_says_at_once_whether_it_is_a_thread(read):
    dat = family()
    dat.add("sched:sched_process_fork", 10, parent_pid=10, child_pid=11, child_comm="job")
    dat.birth(11, 12, PROCESS, cpu=1)
    dat.birth(12, 13, PROCESS | PARENT, cpu=1)
    children = [event["context"]["child"] for event in read(dat) if "child" in event["context"]]
    assert [
        (child["tid"], child["tgid"], child["kind"], child["parent"]) for child in children
    ] == [
        (10, 10, "process", 5),
        (11, 10, "thread", 5),
        (11, 10, "thread", 5),
        (12, 12, "process", 10),
        (13, 13, "process", 10),
    ]


def test_a_thread_of_an_unknown_process_is_still_a_thread(read):
    dat = Dat()
    dat.birth(5, 6, THREAD)
    assert read(dat)[0]["extra"] == {"child_tgid": None, "child_kind": "thread"}


def test_a_fork_alone_does_not_let_the_child_inherit_an_old_identity(read):
    dat = family()
    dat.add("sched:sched_process_fork", 10, parent_pid=10, child_pid=11, child_comm="job")
    dat.add("sched:sched_process_fork", 10, parent_pid=10, child_pid=11, child_comm="job")
    assert read(dat)[-1]["extra"] == {"child_tgid": None, "child_kind": None}


OLD_STATES = '{ 1, "S"} , { 2, "D" }, { 16, "Z" }, { 64, "x" }, { 128, "K" }, { 1024, "N" }'


@pytest.mark.parametrize(
    "table, bits, state",
    [
        (None, 0, "runnable"),
        (None, PREEMPTED, "runnable"),
        (None, SLEEPING, "sleeping"),
        (None, IDLE, "sleeping"),
        (None, BLOCKED, "blocked"),
        (None, DEAD, "exited"),
        (None, ZOMBIE, "exited"),
        (OLD_STATES, 64, "exited"),
        (OLD_STATES, 130, "blocked"),
        (OLD_STATES, 1026, "sleeping"),
        (OLD_STATES, 2048, "runnable"),
    ],
)
def test_the_bits_of_a_state_come_from_the_format(read, table, bits, state):
    switch = (EVENTS["sched:sched_switch"][0], SWITCH_FORMAT.format(table))
    dat = Dat(events={"sched:sched_switch": switch} if table else None)
    dat.switch(1, bits, 2)
    [event] = read(dat)
    assert [event["context"][role]["state"] for role in ("prev", "next")] == [state, "running"]


def test_a_task_that_is_woken_before_it_sleeps_is_still_running(read):
    dat = family()
    dat.wake(11, 10, cpu=1)
    dat.switch(10, SLEEPING, 0)
    dat.tick(10)  # The tail of the switch.
    dat.wake(11, 10, cpu=1)
    early, _, tail, late = read(dat)[-4:]
    assert early["context"]["wakee"]["state"] == "running"
    assert tail["context"]["task"]["state"] == "sleeping"
    assert late["context"]["wakee"]["state"] == "runnable"


def test_a_name_is_the_one_at_the_time(read):
    dat = Dat()
    dat.cmdlines = "5 last\n"
    dat.tick(5)
    dat.add("task:task_rename", 5, pid=5, oldcomm="first", newcomm="last")
    dat.tick(5)
    assert [event["comm"] for event in read(dat)] == ["first", "last", "last"]


@pytest.mark.parametrize("leader_left", [True, False])
def test_exec_by_a_thread_takes_over_the_leaders_tid(read, leader_left):
    dat = family()
    dat.switch(0, 0, 11, cpu=1)
    dat.exit(10)
    if leader_left:
        dat.switch(10, ZOMBIE, 0)
    dat.add("task:task_rename", 10, 1, pid=10, oldcomm="job", newcomm="new")
    dat.exec(10, 11, cpu=1)
    if not leader_left:
        dat.switch(11, DEAD, 0)
    dat.birth(5, 11, PROCESS, cpu=2)
    dat.switch(0, 0, 11, cpu=3)
    dat.tick(10, cpu=1)
    got = read(dat)
    assert {event["pid"] for event in got[4:] if event["tid"] in (10, 11)} == {10}
    assert got[-2]["context"]["next"]["tgid"] == 11
    assert got[-1]["context"]["task"] == {
        "tid": 10,
        "tgid": 10,
        "kind": "process",
        "comm": "new",
        "parent": 5,
        "state": "running",
    }


def test_a_tid_may_be_reused_before_its_old_owner_has_left_the_cpu(read):
    dat = family()
    dat.switch(0, 0, 11, cpu=1)
    dat.exit(11, cpu=1)
    dat.birth(10, 11, PROCESS)
    dat.switch(10, SLEEPING, 11)
    dat.tick(11, cpu=1)
    dat.tick(11)
    dat.switch(11, DEAD, 0, cpu=1)
    dat.tick(11)
    assert [event["pid"] for event in read(dat)[-4:]] == [10, 11, 10, 11]


def test_two_owners_of_a_tid_on_one_queue_are_not_guessed_at(read):
    dat = family()
    dat.switch(10, PREEMPTED, 11)
    dat.exit(11)
    dat.switch(11, PREEMPTED, 10)
    dat.birth(10, 11, PROCESS)
    dat.switch(10, SLEEPING, 11)
    dat.switch(11, DEAD, 11)
    either, last = read(dat)[-2:]
    assert either["context"]["next"]["tgid"] is None
    assert (last["pid"], last["context"]["next"]["tgid"]) == (10, 11)


def test_a_dead_tid_that_runs_again_is_someone_else(read):
    dat = family()
    dat.exit(11, cpu=1)
    dat.switch(11, DEAD, 0, cpu=1)
    dat.switch(0, 0, 11, cpu=1)
    assert read(dat)[-1]["extra"] == {"next_tgid": None}


def test_an_orphan_does_not_keep_its_dead_parent(read):
    dat = family()
    dat.birth(10, 12, PROCESS)
    dat.exit(10)
    dat.tick(12, cpu=1)
    dat.exit(11, cpu=2)
    dat.tick(12, cpu=1)
    assert [event["context"]["task"]["parent"] for event in read(dat)[-3::2]] == [10, None]


def test_a_loss_on_one_cpu_clouds_the_others_from_its_start(read):
    dat = family()
    dat.tick(11, cpu=1)
    dat.lose(1)
    dat.tick(10)
    dat.birth(10, 12, PROCESS)
    dat.tick(12)
    dat.tick(0, cpu=1)
    dat.birth(12, 13, PROCESS)
    dat.tick(13)
    ticks = [event for event in read(dat) if event["name"] == "test:tick" and event["tid"]]
    assert [event["pid"] for event in ticks] == [10, None, None, 13]


class Machine:
    """Three CPUs and a dozen tids. Each event's right answers are kept by its time."""

    def __init__(self, seed, loss):
        self.random, self.loss = random.Random(seed), loss
        self.dat, self.truth = Dat(), {}
        self.running = [None] * 3
        self.losing = [0] * 3
        self.tgids, self.waiting = {1: 1}, [1]
        self.dat.exec(1, 1)
        self.dat.switch(1, PREEMPTED, 0)

    def record(self, cpu, write):
        if not self.losing[cpu] and self.random.random() < self.loss:
            self.losing[cpu] = self.random.randrange(1, 30)
            self.dat.lose(cpu)
        write()
        self.truth[self.dat.time] = {0: 0, **self.tgids}
        if self.losing[cpu]:
            self.dat.streams["", cpu].pop()
            self.losing[cpu] -= 1

    def switch(self, cpu, state):
        prev = self.running[cpu]
        following = self.waiting.pop(0) if self.waiting else None
        self.record(cpu, lambda: self.dat.switch(prev or 0, state, following or 0, cpu))
        self.running[cpu] = following
        if state == DEAD:
            del self.tgids[prev]
        elif prev:
            self.waiting.append(prev)

    def step(self):
        cpu, choice = self.random.randrange(3), self.random.random()
        tid = self.running[cpu]
        free = sorted(set(range(2, 13)) - set(self.tgids) - set(self.tgids.values()))
        if not tid or choice < 0.3:
            self.switch(cpu, PREEMPTED)
        elif choice < 0.55 and free:
            child, flags = self.random.choice(free), self.random.choice([THREAD, PROCESS])
            self.tgids[child] = self.tgids[tid] if flags == THREAD else child
            self.record(cpu, lambda: self.dat.birth(tid, child, flags, cpu))
            self.waiting.append(child)
        elif choice < 0.8 and tid != 1:
            self.record(cpu, lambda: self.dat.exit(tid, cpu))
            self.switch(cpu, DEAD)
        else:
            self.record(cpu, lambda: self.dat.tick(tid, cpu))

    def run(self, steps):
        for _ in range(steps):
            self.step()
        for cpu in range(3):
            self.dat.tick(0, cpu)
        return self


@pytest.mark.parametrize("loss", [0, 0.003, 0.03])
@pytest.mark.parametrize("seed", range(3))
def test_random_histories_are_never_wrong_and_whole_ones_never_unknown(read, seed, loss):
    machine = Machine(seed, loss).run(3000)
    answers = [
        (task["tgid"], machine.truth[event["time_ns"]][task["tid"]])
        for event in read(machine.dat)
        if event["time_ns"] in machine.truth
        for task in event["context"].values()
    ]
    known = [pair for pair in answers if pair[0] is not None]
    assert [pair for pair in known if pair[0] != pair[1]] == []
    assert len(known) == len(answers) if not loss else 100 < len(known) < len(answers)
