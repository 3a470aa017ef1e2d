"""Reads hardware trace with lastlap and with its peers."""

import json
import re
from collections import defaultdict

from support import lastlap, need, run


def objects(*arguments, **options):
    return [
        json.loads(line)
        for line in lastlap("hw", *arguments, "--json", **options).stdout.splitlines()
    ]


def flow(*arguments, **options):
    return objects("flow", *arguments, **options)


def by_thread(lines):
    found = defaultdict(list)
    for line in lines:
        if line["address"]:
            found[line["tid"]].append(int(line["address"], 16))
    return dict(found)


def addresses(*arguments, **options):
    """For each thread, the address of every instruction that `hw flow` shows."""
    return by_thread(flow(*arguments, **options))


def gaps(lines):
    return [line["gap"] for line in lines if "gap" in line]


def perf_addresses(path, *options):
    need("perf")
    found = defaultdict(list)
    command = ["perf", *options, "script", "-f", "-i", path, "--itrace=i1i", "-F", "tid,ip"]
    for line in run(*command).stdout.splitlines():
        tid, address = line.split()
        found[int(tid)].append(int(address, 16))
    return dict(found)


def lldb_addresses(bundle, thread_count):
    need("lldb-22")
    command = [
        "lldb-22",
        "--batch",
        "--no-lldbinit",
        "-o",
        "settings set symbols.enable-external-lookup false",
    ]
    command += ["-o", f"trace load {bundle}/trace.json"]
    for index in range(thread_count):
        command += ["-o", f"thread trace dump instructions {index + 1} --raw --forwards --all"]
    found = {}
    for part in run(*command).stdout.split("thread #")[1:]:
        listed = re.findall(r"^ +\d+: (0x[0-9a-f]+)$", part, re.MULTILINE)
        found[int(re.search(r"tid = (\d+)", part)[1])] = [int(address, 16) for address in listed]
    return found


def packet_lines(text):
    """The packets in the output of `hw packets` or of `perf report -D`."""
    return re.findall(r"^(?:\tIdx:|\.  [0-9a-f]{8}:).*", text, re.MULTILINE)


def perf_packets(path):
    need("perf")
    return packet_lines(run("perf", "report", "-f", "-D", "-i", path, status=None).stdout)
