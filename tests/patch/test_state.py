"""A hook changes nothing that the program computes, wherever it is and whenever it comes."""

import re
import shutil
import signal

import pytest

from support import BUILD, need, run
from support.calls import subject

LUA = """
local parts = {}
for i = 1, 60 do parts[#parts + 1] = string.format("%5.3f", math.sin(i) * i ^ 0.5) end
table.sort(parts)
print(table.concat(parts, " "):gsub("%d%d", string.reverse), pcall(error, "x"))
print(coroutine.wrap(function(x) return coroutine.yield(x // 3) end)(100))
"""


def everywhere(stride, module, *command, **options):
    environment = {"VANDAL": subject("libvandal.so")}
    return run(subject("everywhere"), stride, module, *command, env=environment, **options)


def hits(result):
    return int(re.search(r"(\d+) hits", result.stderr)[1])


@pytest.mark.parametrize("stride", [1, 7])
def test_lua_computes_the_same_with_a_ruinous_hook_on_its_instructions(stride):
    need("lua5.4")
    result = everywhere(stride, "lua5", "lua5.4", "-e", LUA)
    assert result.stdout == run("lua5.4", "-e", LUA).stdout
    assert hits(result) > 20000 / stride


def test_libc_computes_the_same_with_a_ruinous_hook_on_its_instructions():
    need("lua5.4")
    result = everywhere(3, "libc", "lua5.4", "-e", LUA)
    assert result.stdout == run("lua5.4", "-e", LUA).stdout
    assert hits(result) > 5000


@pytest.mark.parametrize("name", ["cramped", "shapes-gcc-optimised", "shapes-clang-fixed"])
def test_flags_and_the_red_zone_are_kept(name):
    right = run(subject(name), status=-signal.SIGABRT).stdout
    assert everywhere(1, name, subject(name), status=-signal.SIGABRT).stdout == right


def test_a_wrapper_gets_the_calls_that_libc_makes_to_itself(monkeypatch):
    need("lua5.4")
    monkeypatch.setenv("WRAP", "write")
    assert everywhere(1, "libc", "lua5.4", "-e", 'io.write("12345678")').stdout == "1234"


def swap(program, rounds, plans, **options):
    agent = BUILD / "src/probe/agent/liblastlap-agent.so"
    preload = {"LD_PRELOAD": f"{agent}:{subject('libvandal.so')}"}
    return run(program, rounds, *plans, env=preload, **options)


def plans_for(program, strides, folder):
    paths = [folder / f"{stride}.plan" for stride in strides]
    for stride, path in zip(strides, paths):
        path.write_bytes(run(subject("everywhere"), stride, program, text=False).stdout)
    return paths


@pytest.mark.parametrize(
    "rounds", [200, pytest.param(20000, marks=[pytest.mark.long, pytest.mark.timeout(1800)])]
)
def test_plans_are_exchanged_under_running_threads(rounds, tmp_path):
    plans = plans_for(subject("swapper"), [5, 0, 3, 11, 1, 0, 7], tmp_path)
    assert hits(swap(subject("swapper"), rounds, plans, timeout=1700)) > rounds


def test_a_plan_for_another_build_is_refused(tmp_path):
    plans = plans_for(subject("swapper"), [1], tmp_path)
    notes = run("readelf", "-n", subject("swapper")).stdout
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])
    other = tmp_path / "other"
    shutil.copy(subject("swapper"), other)
    other.write_bytes(other.read_bytes().replace(build_id, build_id[::-1]))
    assert swap(other, 1, plans, status=2).stdout == "ESTALE\n"


def test_a_plan_of_another_version_is_refused(tmp_path):
    (plan,) = plans_for(subject("swapper"), [1], tmp_path)
    plan.write_bytes(plan.read_bytes().replace(b"lap plan\x01", b"lap plan\x02", 1))
    assert swap(subject("swapper"), 1, [plan], status=2).stdout == "ENOEXEC\n"
