habits = files('habits.c', '../record/subject.c')
libm = cc.find_library('m')
# Bound at once, since the loader would need more than a small signal stack has.
executable(
    'habits',
    habits,
    c_args: '-DLAP_DISABLE',
    link_args: '-Wl,-z,now',
    include_directories: public_includes,
    dependencies: [dependency('threads'), libm],
)
executable('habits_linked', habits, link_args: '-Wl,-z,now', dependencies: [lastlap_dep, libm])
executable('deaths', ['deaths.c', '../record/subject.c'], dependencies: lastlap_dep)
add_languages('cpp', native: false)
executable('throws', 'throws.cpp', cpp_args: '-std=c++20', dependencies: dependency('threads'))
executable('pipeline', 'pipeline.c', dependencies: lastlap_dep)
