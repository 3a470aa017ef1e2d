pcap = dependency('libpcap', required: false)
executable(
    'flowmeter',
    files('capture.c', 'decode.c', 'main.c', 'traffic.c'),
    c_args: pcap.found() ? ['-DHAVE_PCAP'] : [],
    dependencies: [lastlap_dep, pcap, dependency('threads')],
)
