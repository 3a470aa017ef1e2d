"""What needs a whole machine: huge pages, a secondary process, and a driver of a PCI device."""

import json
import os
import re
from pathlib import Path

import pytest

from support import PLAIN_TOOL, ROOT, built, need, run
from support.dpdk import heads, needs_adapter, scenes

pytestmark = [needs_adapter, pytest.mark.long]

LIBRARIES = """record/liblastlap-preload.so record/liblastlap.so.1 probe/agent/liblastlap-agent.so
    dpdk/liblastlap-dpdk-preload.so dpdk/liblastlap-dpdk.so.1""".split()

# The two cards are on a hub of their own, which has no other port.
QEMU = "-cpu Westmere" + "".join(
    f" -netdev hubport,id=n{n},hubid=0 -device e1000,netdev=n{n},addr={n},romfile=" for n in (5, 6)
)

PREPARE = """
export LASTLAP_BUILD_DIR=/tmp/built LD_LIBRARY_PATH=/opt LASTLAP_DIR=/tmp/dumps
mkdir -p built/probe /var/run /dev/huge
ln -s /opt built/record; ln -s /opt built/dpdk; ln -s /opt built/probe/agent
echo 96 > /sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages
mount -t hugetlbfs none /dev/huge
export SCENES="scenes_static --no-telemetry -l 0"
"""

PROCESSES = """
export SCENES="$SCENES --no-pci --vdev net_null0"
lastlap run --dpdk --together -- sh -c '
    $SCENES --proc-type=$TYPE -- primary > mbuf &
    until [ -e go ]; do sleep 1; done
    $SCENES --proc-type=secondary -- secondary > recorded
    until [ $(find dumps -name metadata | grep -vcF /.) = 2 ]; do sleep 1; done
    kill $!' 2> log &
until [ -s mbuf ]; do sleep 1; done
$SCENES --proc-type=secondary -- secondary > plain 2> /dev/null
touch go
wait
echo "=== sent"; cat plain recorded
echo "=== log"; cat log
echo "=== life"; lastlap follow --json $(cat mbuf) dumps

ulimit -c unlimited
for filter in 0x33 0x73; do
    echo $filter > /proc/self/coredump_filter
    $SCENES -- none > /dev/null 2>&1
    echo "=== core_$filter"; lastlap recover --core core 2>&1
    rm core
done
"""

CARDS = """
insmod /opt/uio.ko
insmod /opt/uio_pci_generic.ko
echo 8086 100e > /sys/bus/pci/drivers/uio_pci_generic/new_id
echo "=== log"; lastlap run --dpdk=retain=100 -- $SCENES -- wire 2>&1
echo "=== events"; lastlap print --json dumps | grep '"dpdk\\.'
"""


def in_guest(script, *modules):
    need("qemu-system-x86_64", "busybox", "cpio")
    if os.uname().machine != "x86_64":
        pytest.skip("the guest is x86-64, and runs this machine's programs")
    kernel = Path(os.environ.get("LASTLAP_GUEST_KERNEL", ROOT / "build/guest/vmlinuz"))
    files = [kernel.with_name(name) for name in modules]
    if not all(path.exists() for path in [kernel, *files]):
        pytest.skip(
            "no kernel or modules for the guest: run scripts/guest-kernel, in a clean build"
        )
    files += [PLAIN_TOOL, scenes("static"), *(built(f"src/{path}") for path in LIBRARIES)]
    env = {"LASTLAP_GUEST_QEMU": QEMU}
    output = run(
        ROOT / "scripts/guest", *files, input=PREPARE + script, env=env, timeout=280
    ).stdout
    _, *parts = re.split(r"^=== (\w+)\n", output, flags=re.M)
    return dict(zip(parts[::2], parts[1::2]))


def objects(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


@pytest.mark.parametrize("kind", ["primary", "auto"])
def test_an_mbuf_is_followed_to_a_secondary_and_a_core_says_what_it_lacks(kind):
    parts = in_guest(f"export TYPE={kind}" + PROCESSES)
    assert parts["sent"].split() == ["sent", "sent"], parts["log"]

    rx, tx = [event for event in objects(parts["life"]) if event["name"].startswith("dpdk.")]
    assert (rx["name"], tx["name"], tx["fields"]["outcome"]) == ("dpdk.rx", "dpdk.tx", "sent")
    assert rx["pid"] != tx["pid"] and rx["fields"]["data"]["state"] == "intact"

    assert "shared huge pages" in parts["core_0x33"] and "bit 6" in parts["core_0x33"]
    assert "/tmp/dumps" in parts["core_0x73"] and "huge" not in parts["core_0x73"]


def test_packets_are_recorded_on_both_ends_of_a_wire_between_two_e1000_cards():
    parts = in_guest(CARDS, "uio.ko", "uio_pci_generic.ko")
    assert "refused" not in parts["log"]
    sent, received = (
        [event for event in objects(parts["events"]) if event["name"] == name]
        for name in ("dpdk.tx", "dpdk.rx")
    )
    assert [int.from_bytes(head[14:18], "big") for head in heads(sent)] == list(range(300))
    assert {(e["fields"]["port"], e["fields"]["outcome"]) for e in sent} == {(0, "sent")}
    assert heads(received) == heads(sent) and {e["fields"]["port"] for e in received} == {1}
    assert {event["fields"]["data"]["state"] for event in received[-100:]} == {"intact"}
