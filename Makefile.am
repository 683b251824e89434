# Each folder's Makemodule.am adds its own files to the lists that start here.

ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(srcdir)/include -I$(srcdir)/src -I$(srcdir) \
	$(URCU_CFLAGS) $(FULL_CFLAGS) $(JSON_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=gnu17 -pthread -fno-strict-aliasing -Wall -Wextra
strict_cflags = $(AM_CFLAGS) -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith $(WERROR)
library_cflags = $(strict_cflags) -fvisibility=hidden -fno-semantic-interposition

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = README.md dev src/tidepool.map docs/failover.svg $(srcdir)/docs/*.md
dist_man_MANS = docs/man/tidepool.3
pkginclude_HEADERS = include/tidepool/tidepool.h

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = src/tidepool.pc

# The library's objects. Tests link these, to reach names that the shared library hides.
noinst_LTLIBRARIES = libobjects.la libbaseline.la
libobjects_la_SOURCES =
libobjects_la_CFLAGS = $(library_cflags)
libobjects_la_LIBADD = libbaseline.la $(URCU_LIBS) $(FULL_LIBS)

# Never unloaded: threads that used it keep a liburcu destructor until they exit.
lib_LTLIBRARIES = libtidepool.la
libtidepool_la_SOURCES =
libtidepool_la_LIBADD = libobjects.la
EXTRA_libtidepool_la_DEPENDENCIES = src/tidepool.map
libtidepool_la_LDFLAGS = -version-info 1:0:1 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/src/tidepool.map

# Vector code, built once for each instruction set: see src/base/isa.h.
kernel_sources =
libbaseline_la_SOURCES = $(kernel_sources)
libbaseline_la_CFLAGS = $(library_cflags) -DKERNEL_ISA=baseline
if X86_64
avx2_flags = -mavx2 -mbmi -mbmi2 -mpopcnt
noinst_LTLIBRARIES += libavx2.la libavx512.la
libobjects_la_LIBADD += libavx2.la libavx512.la
libavx2_la_SOURCES = $(kernel_sources)
libavx2_la_CFLAGS = $(library_cflags) -DKERNEL_ISA=avx2 $(avx2_flags)
libavx512_la_SOURCES = $(kernel_sources)
libavx512_la_CFLAGS = $(library_cflags) -DKERNEL_ISA=avx512 $(avx2_flags) \
	-mavx512f -mavx512bw -mavx512dq -mavx512vl
endif

include tests/support/Makemodule.am
include src/base/Makemodule.am
include src/page/Makemodule.am
include src/tids/Makemodule.am
include src/storage/Makemodule.am
include src/pool/Makemodule.am
include tests/pool/Makemodule.am
include tests/install/Makemodule.am

if FULL
bin_PROGRAMS += tidepool
dist_man_MANS += docs/man/tidepool.1
tidepool_SOURCES =
tidepool_CFLAGS = $(strict_cflags)
# The objects, since bench/table/oracle.c needs names that the shared library hides.
tidepool_LDADD = libobjects.la $(JSON_LIBS) -lm

include src/wal/Makemodule.am
include src/access/Makemodule.am
include src/replay/Makemodule.am
include src/store/Makemodule.am
include src/table/Makemodule.am
include tests/faults/Makemodule.am
include tests/torture/Makemodule.am
include src/cli/Makemodule.am
include tests/format/Makemodule.am
include tests/tree/Makemodule.am
include tests/fuzz/Makemodule.am
endif
