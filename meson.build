project(
    'lastlap',
    'c',
    version: '1.0.0',
    license: 'BSD-3-Clause',
    meson_version: '>= 1.0.0',
    default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2', 'libdir=lib'],
)

cc = meson.get_compiler('c')
fs = import('fs')
pkgconfig = import('pkgconfig')

add_project_arguments(
    '-D_GNU_SOURCE',
    '-DLAP_RELEASE="@0@"'.format(meson.project_version()),
    '-fvisibility=hidden',
    cc.get_supported_arguments(
        '-Wshadow',
        '-Wstrict-prototypes',
        '-Wmissing-prototypes',
        '-Wvla',
        '-Wwrite-strings',
        '-Wno-missing-field-initializers',
        '-Wno-format-truncation',
    ),
    language: 'c',
)

public_includes = include_directories('include')
includes = [public_includes, include_directories('src')]

subdir('src')
subdir('packaging/cmake')
if get_option('tool')
    subdir('packaging')
endif
if get_option('tests') or get_option('bench')
    subdir('tests/ctf/workloads')
endif
foreach folder : ['examples', 'tests', 'bench']
    if get_option(folder)
        subdir(folder)
    endif
endforeach
