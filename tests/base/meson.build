foreach name : ['unit_containers', 'unit_parse']
    executable(name, name + '.c', dependencies: [internals, cmocka])
endforeach
