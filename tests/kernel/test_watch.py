"""Live events. Each test records only processes that it has started."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kernel.tracing import NOBODY, in_tracefs, need_ftrace, need_namespaces, watched
from support import PLAIN_TOOL, TOOL, built, lastlap, run


@pytest.fixture(autouse=True)
def ftrace():
    need_ftrace()


@pytest.fixture
def start():
    """Starts processes with pipes, and ends them with the test."""
    processes = []

    def starter(*command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(subprocess.Popen(list(map(str, command)), text=True, **pipes))
        return processes[-1]

    yield starter
    for process in processes:
        process.kill()
        process.stdin.close()
        process.stdout.close()
        process.wait()


def census(*arguments):
    return json.loads(run(built("tests/kernel/census"), *arguments, shutil.which("true")).stdout)


def named(events, name):
    return [event for event in events if event["name"] == name]


def test_twenty_thousand_tasks_have_the_ids_that_they_wrote_down():
    result = census(20000)
    assert result["tasks"] >= 20000 and result["checked"] > 100000
    assert result["model"] == [0, 0], "wrong, unknown"
    assert (result["wrong_parents"], result["wrong_kinds"], result["out_of_order"]) == (0, 0, 0)


def test_after_a_loss_nothing_is_wrong_and_old_tasks_are_learned_again():
    result = census("-l", 1500)
    assert result["losses"] > 0 and result["old_tasks_known_after_loss"] > 0
    assert (result["model"][0], result["wrong_parents"], result["wrong_kinds"]) == (0, 0, 0)


def test_a_command_is_followed_from_exec_to_exit_and_keeps_its_output(tmp_path):
    events, result = watched(tmp_path, "--", "sh", "-c", "echo $$; /bin/true; exit 3")
    shell = int(result.stdout)
    [birth] = named(events, "task:task_newtask")
    child = birth["fields"]["pid"]
    assert birth["context"]["child"] == {
        "tid": child,
        "tgid": child,
        "kind": "process",
        "comm": "sh",
        "parent": shell,
        "state": "runnable",
    }
    assert [event["comm"] for event in named(events, "sched:sched_process_exec")] == ["sh", "true"]
    assert [event["pid"] for event in named(events, "sched:sched_process_exit")] == [child, shell]
    assert [event["time_ns"] for event in events] == sorted(event["time_ns"] for event in events)
    assert "sh exited with status 3" in result.stderr
    for event in events:
        tasks = [task for task in event["context"].values() if isinstance(task, dict)]
        assert {shell, child} & {task["tid"] for task in tasks}, event


def test_text_goes_to_standard_output_and_a_name_stays_text(tmp_path):
    program = tmp_path / "a\x1b[31m\udcff\n"
    shutil.copy(shutil.which("true"), program)
    [line] = lastlap("watch", "-e", "sched_process_exit", program).stdout.splitlines()
    assert "sched:sched_process_exit" in line and r'comm="a\x1b[31m\xff\n"' in line


@pytest.mark.parametrize(
    "choice, names",
    [
        (["sched/sched_process_exec"], {"sched_process_exec"}),
        (["task", "sched:*_exit"], {"task_newtask", "task_rename", "sched_process_exit"}),
        (["task:*,-task_rename"], {"task_newtask"}),
        (["-sched"], {"task_newtask", "task_rename"}),
    ],
)
def test_events_are_chosen_by_name_system_or_glob(tmp_path, choice, names):
    options = [word for events in choice for word in ("-e", events)]
    events, _ = watched(tmp_path, *options, "--", "sh", "-c", "/bin/true; exit")
    assert {event["name"].split(":")[1] for event in events} == names


def test_the_model_works_whatever_is_chosen(tmp_path):
    script = "import os, threading as t; t.Thread(target=os.kill, args=(os.getpid(), 28)).start()"
    events, _ = watched(tmp_path, "-e", "signal_generate", "--", sys.executable, "-Sc", script)
    [event] = [event for event in events if event["fields"]["sig"] == 28]
    assert event["context"]["task"]["kind"] == "thread"
    assert event["pid"] == event["fields"]["pid"] == event["extra"]["target_tgid"] != event["tid"]


def test_stacks_and_nodes_are_appended_to_their_events(tmp_path):
    script = "i=0; while [ $i -lt 100 ]; do /bin/true; i=$((i+1)); done"
    extras = ["--extra", "stack,numa_node", "-e", "sched_process_exit,task_newtask"]
    events, _ = watched(tmp_path, *extras, "--", "sh", "-c", script)
    assert len(events) == 201
    for event in events:
        functions = " ".join(str(frame["function"]) for frame in event["extra"]["stack"])
        assert ("do_exit" if "exit" in event["name"] else "copy_process") in functions
        nodes = Path(f"/sys/devices/system/cpu/cpu{event['cpu']}").glob("node*")
        assert f"node{event['extra']['numa_node']}" == next(nodes, Path("node0")).name


def test_an_event_comes_while_every_cpu_is_idle(start):
    watch = start(TOOL, "watch", "--json", "-e", "sched_process_exec", "--", "cat")
    assert json.loads(watch.stdout.readline())["comm"] == "cat"
    watch.stdin.close()
    assert watch.wait() == 0


def test_a_closed_pipe_ends_the_watch(start):
    shell = start("sh", "-c", "while :; do sleep 0.02; done")
    watch = start(TOOL, "watch", "-p", shell.pid)
    watch.stdout.readline()
    watch.stdout.close()
    assert watch.wait() == 0


def test_a_running_process_is_followed_until_a_signal(start):
    shell = start("sh", "-c", "while :; do sleep 0.02; done")
    watch = start(TOOL, "watch", "--json", "-e", "task_newtask", "-p", shell.pid)
    event = json.loads(watch.stdout.readline())
    assert (event["pid"], event["context"]["task"]["parent"]) == (shell.pid, os.getpid())
    watch.send_signal(signal.SIGINT)
    assert watch.wait() == 0


def test_the_example_tells_threads_from_processes(start):
    script = "import os, threading; input(); threading.Thread().start(); os.system('exit')"
    program = start(sys.executable, "-Sc", script)
    births = start(built("examples/kernel/births"), program.pid)
    assert births.stdout.readline() == "watching\n"
    program.communicate("\n")
    thread, process = births.stdout.read().splitlines()
    assert thread.endswith(f"joins process {program.pid}")
    assert process.endswith(f"is a child of {program.pid}")


def test_an_instance_goes_with_its_reader_or_with_the_next(tmp_path, start):
    need_namespaces()
    living, killed = (start(TOOL, "watch", "-e", "sched_process_exec", "cat") for _ in range(2))
    for watch in (living, killed):
        watch.stdout.readline()

    def owners():
        listed = in_tracefs(tmp_path, "ls instances").split()
        return {watch for watch in (living, killed) for name in listed if f"-{watch.pid}-" in name}

    assert owners() == {living, killed}
    killed.kill()
    killed.wait()
    for _ in range(20):  # The cleaning is left out while another test makes its instance.
        lastlap("watch", "-e", "task_rename", "true")
        if killed not in owners():
            break
    assert owners() == {living}
    living.stdin.close()
    assert living.wait() == 0 and not owners()


def test_inside_a_pid_namespace_the_tree_is_found_and_the_ids_are_explained(tmp_path):
    need_namespaces()
    inside = ["unshare", "--pid", "--fork", "--mount-proc"]
    watch = [PLAIN_TOOL, "watch", "--json", "-e", "task_newtask"]
    result = run(*inside, *watch, "sh", "-c", "/bin/true; exit")
    [birth] = map(json.loads, result.stdout.splitlines())
    assert birth["pid"] == birth["tid"] == birth["context"]["child"]["parent"] != 2
    assert "pid namespace" in result.stderr


def test_inside_a_time_namespace_events_are_on_its_clock():
    need_namespaces()
    if not Path("/proc/self/ns/time").exists():
        pytest.skip("this kernel has no time namespaces")
    watch = [PLAIN_TOOL, "watch", "--json", "-e", "sched_process_ex*"]
    clock = [sys.executable, "-Sc", "import sys, time; print(time.monotonic_ns(), file=sys.stderr)"]
    result = run("unshare", "--time", "--fork", "--monotonic=100000", *watch, *clock)
    began, ended = (json.loads(line)["time_ns"] for line in result.stdout.splitlines())
    assert began < int(result.stderr) < ended


def test_without_permission_it_says_what_is_needed():
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        tool = shutil.copy(PLAIN_TOOL, folder)
        result = run(tool, "watch", "--", "echo", "ran", status=1, cwd=folder, **NOBODY)
    assert "no permission" in result.stderr and "run as root" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["-e", "sched:nothing", "true"], 2, "no event 'sched:nothing'"),
        (["--extra", "colour", "true"], 2, "stack, numa_node"),
        (["--delay", "1us", "true"], 2, "from 1ms"),
        (["-p", "2147483647"], 2, "no process 2147483647"),
        (["-p", "0"], 2, "not a process id"),
        (["-p", "1", "true"], 2, "either --pid or a command"),
        (["--buffer", "4000G", "true"], 1, "half of the memory"),
        (["-o", "/nowhere/events", "true"], 1, "/nowhere/events"),
        (["--", "/nowhere/program"], 1, "/nowhere/program: cannot run"),
    ],
)
def test_mistakes_are_named(arguments, status, message):
    assert message in lastlap("watch", *arguments, status=status).stderr
