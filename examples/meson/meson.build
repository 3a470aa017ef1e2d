# Builds the demo against an installed lastlap:
#   meson setup build --pkg-config-path PREFIX/lib/pkgconfig && ninja -C build
project('flowmeter', 'c')

executable(
    'flowmeter',
    files('../demo/capture.c', '../demo/decode.c', '../demo/main.c', '../demo/traffic.c'),
    dependencies: [dependency('lastlap'), dependency('threads')],
)
