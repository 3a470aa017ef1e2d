scripts = '"use strict";\n'
foreach name : ['common', 'trace', 'timeline', 'list', 'details', 'report', 'main']
    scripts += fs.read(name + '.js')
endforeach
page = fs.read('page.html').replace('/* page.css */', fs.read('page.css'))
page = page.replace('/* scripts */', scripts)
page = page.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n"\n"').split('/* data */')

tool_sources += files('data.c', 'html.c')
tool_sources += configure_file(
    input: 'page.h.in',
    output: 'page.h',
    configuration: {'BEFORE': page[0], 'AFTER': page[1]},
)
