# Only a compressed trace.dat needs libraries; the rest is always built.
kernel_libraries = [
    dependency('libzstd', required: get_option('kernel')),
    dependency('zlib', required: get_option('kernel')),
]
have_kernel = kernel_libraries[0].found() and kernel_libraries[1].found()
features.set10('LAP_HAVE_KERNEL', have_kernel)
if have_kernel
    read_dependencies += kernel_libraries
endif

read_sources += files(
    'choice.c', 'compression.c', 'container.c', 'converted.c', 'dat.c', 'decoder.c', 'fields.c', 'format.c',
    'hints.c', 'instance.c', 'live.c', 'mixer.c', 'model.c', 'names.c', 'outer_ids.c', 'page.c',
    'printk.c', 'proc.c', 'roles.c', 'salvage.c',
    'samples.c', 'tasks.c',
)
install_headers('../../include/lastlap/kernel.h', subdir: 'lastlap')
