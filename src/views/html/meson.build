scripts = '"use strict";\n'
foreach name : [
    'dom', 'numbers', 'data', 'fields', 'chunk', 'trace', 'conditions', 'moments', 'query', 'search',
    'viewport', 'layout', 'painter', 'timeline', 'list', 'hex', 'relations', 'details', 'conversations', 'report',
    'panes', 'location', 'keys', 'main',
]
    scripts += fs.read('script' / name + '.js')
endforeach
page = fs.read('page.html').replace('/* page.css */', fs.read('page.css'))
page = page.replace('/* scripts */', scripts)
page = page.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n"\n"').split('<!-- data -->')

tool_sources += files(
    'bars.c',
    'block.c',
    'chunks.c',
    'conversations.c',
    'fields.c',
    'html.c',
    'lanes.c',
    'tables.c',
)
tool_sources += configure_file(
    input: 'page.h.in',
    output: 'page.h',
    configuration: {'BEFORE': page[0], 'AFTER': page[1]},
)
tool_dependencies += dependency('zlib')
