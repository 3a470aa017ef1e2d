tool_sources += files(
    'core.c', 'core_modules.c', 'export.c', 'losses.c', 'minidump.c', 'pcapng.c', 'perfetto.c',
    'perfetto_cpus.c', 'perfetto_fields.c', 'perfetto_slices.c', 'perfetto_tracks.c', 'protobuf.c', 'sockets.c',
)
if features.get('LAP_HAVE_PACK') == 1
    tool_sources += files('ndjson.c')
endif
