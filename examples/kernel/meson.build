if get_option('tool')
    executable(
        'births',
        'births.c',
        include_directories: public_includes,
        link_with: liblastlap_kernel,
    )
endif
