read_sources += files('pack.c')

pack_dependencies = [
    dependency('libarchive', required: get_option('pack')),
    dependency('libzstd', required: get_option('pack')),
]
have_pack = pack_dependencies[0].found() and pack_dependencies[1].found()
features.set10('LAP_HAVE_PACK', have_pack)
if have_pack
    read_dependencies += pack_dependencies
    tool_sources += files('encrypt.c', 'fields.c', 'scrub.c', 'write.c', '../base/compress.c')
endif
