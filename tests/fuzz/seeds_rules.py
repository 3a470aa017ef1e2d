"""One setting of each kind."""

SETTINGS = [
    "net.*:backtrace,numa_node;db.write:errno, CPU",
    "net.rx:mbuf=128,data=4K;db.write:buf=len",
    "request=1ms; net.*=1.5 s",
    "net.*,-net.idle,d?.*",
    "1.5 MiB",
    "250us",
    "0x1f",
]


def make(folder):
    for number, setting in enumerate(SETTINGS):
        (folder / str(number)).write_text(setting)
