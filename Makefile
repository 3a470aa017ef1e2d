# A thin layer over Meson. Each target first installs the Debian packages that it needs.
#
#   make                                   the libraries and the program, in build/release
#   make demo [PCAP=FILE]                  crash a packet processor and a stock bash, and read the reports
#   make test [ONLY=tests/AREA]            the tests
#   make test-long [ONLY=tests/AREA]       those that take too long for that
#   make bench [ONLY=AREA]                 the benchmarks, beside their peers
#   make test-systems [ONLY=aarch64|bookworm|trixie]   the tests on other systems
#   make lint                              format, static analysis and the import rules
#   make fuzz [ONLY=NAME] [SECONDS=600]    the fuzzers, for that long each
#   make fleet [DUMPS=DIR]                 the fleet queries, in DuckDB and Spark (from conda-forge)
#   make install [PREFIX=DIR] [DESTDIR=DIR]
#   make deb                               Debian packages, in build/deb
#   make clean

PREFIX ?= /usr/local
SECONDS = 600

# A shell leaves the tilde in PREFIX=~/x alone, unless it is bash.
path = $$(realpath -ms -- '$(if $(filter ~/%,$(firstword $1)),$(subst ~/,$(HOME)/,$1),$1)')

# What needs a kernel of its own is skipped without one.
guest_kernel = scripts/guest-kernel || true

.PHONY: all demo everything test test-long test-systems bench lint fuzz fleet install deb clean
.NOTPARALLEL:

all:
	@scripts/packages base features pcap
	@scripts/configure release -Dtests=false -Dbench=false
	@ninja -C build/release

demo:
	@scripts/packages base $(if $(PCAP),pcap)
	@scripts/configure demo
	@scripts/progress -C build/demo
	@scripts/demo $(if $(PCAP),"$(call path,$(PCAP))")

everything:
	@scripts/packages base features pcap unit peers
	@scripts/configure release
	@ninja -C build/release

test: everything
	@scripts/packages fuzz test
	@$(guest_kernel)
	@scripts/test $(ONLY)

test-long: everything
	@scripts/packages fuzz test
	@$(guest_kernel)
	@LASTLAP_LONG=1 scripts/test -m long --timeout=3600 $(ONLY)

test-systems:
	@scripts/packages base unit test systems
	@for system in $(or $(ONLY),aarch64 bookworm trixie); do \
		if [ $$system = aarch64 ]; then scripts/test-aarch64; \
		else scripts/in-debian $$system sh -c 'make demo && make test'; fi || exit; \
	done

bench: everything
	@$(guest_kernel)
	@/usr/bin/python3 bench/run_all.py $(ONLY)

lint: everything
	@scripts/packages lint
	@scripts/lint
	@/usr/bin/python3 scripts/check_imports.py

fuzz: everything
	@scripts/packages fuzz
	@scripts/fuzz $(SECONDS) $(ONLY)

fleet: everything
	@examples/fleet/run $(if $(DUMPS),"$(call path,$(DUMPS))")

install:
	@scripts/packages base features
	@scripts/configure release -Dtests=false -Dbench=false --prefix "$(call path,$(PREFIX))"
	@meson install -C build/release $(if $(DESTDIR),--destdir "$(call path,$(DESTDIR))")
	@[ -n '$(DESTDIR)' ] || [ "$$(id -u)" != 0 ] || ldconfig

deb:
	@scripts/packages base features deb
	@scripts/deb

clean:
	rm -rf build
