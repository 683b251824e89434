AC_PREREQ([2.69])
AC_INIT([Tidepool], [0.2.0], [], [tidepool])
AC_CONFIG_SRCDIR([include/tidepool/pool.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-pax -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
LT_INIT

AC_ARG_ENABLE([core-only],
    [AS_HELP_STRING([--enable-core-only],
        [build only the pool, pages and TID store, which need nothing but liburcu])])
AM_CONDITIONAL([FULL], [test "x$enable_core_only" != xyes])

AC_ARG_ENABLE([assertions],
    [AS_HELP_STRING([--enable-assertions], [check invariants and misuse, at some cost in speed])])
AS_IF([test "x$enable_assertions" != xyes], [AC_DEFINE([NDEBUG], [1], [Turns assertions off.])])

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat warnings in the library and command as errors])])
AS_IF([test "x$enable_werror" = xyes], [AC_SUBST([WERROR], [-Werror])])

AM_CONDITIONAL([X86_64], [test "x$host_cpu" = xx86_64])

PKG_CHECK_MODULES([URCU], [liburcu-bp liburcu-cds])
AS_IF([test "x$enable_core_only" != xyes], [
    AC_SUBST([FULL_PACKAGES], ["liburing libisal liblz4 libzstd"])
    PKG_CHECK_MODULES([FULL], [$FULL_PACKAGES])
    PKG_CHECK_MODULES([JSON], [json-c])
])

AC_ARG_WITH([berkeley-db],
    [AS_HELP_STRING([--without-berkeley-db],
        [do not link the command with Berkeley DB, which it uses only as a benchmark's peer])])
AS_IF([test "x$with_berkeley_db" != xno],
    [AC_CHECK_HEADER([db.h], [AC_CHECK_LIB([db], [db_env_create], [have_berkeley_db=yes])])])
AS_IF([test "x$have_berkeley_db" = xyes],
    [AC_DEFINE([HAVE_BERKELEY_DB], [1], [The benchmarks can time Berkeley DB.])])
AM_CONDITIONAL([BERKELEY_DB], [test "x$have_berkeley_db" = xyes])

# Only `make check` needs Check.
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "x$have_check" = xyes])

AC_CONFIG_FILES([Makefile src/tidepool.pc])
AC_OUTPUT
