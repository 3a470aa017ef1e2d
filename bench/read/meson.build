if not is_variable('workloads')
    subdir('../../tests/ctf/workloads')
endif
