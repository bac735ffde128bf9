#!/bin/sh
# Gives each of ten everyday programs about a second of work in a guest, in Debian's root.
#
# A static BusyBox runs this, since perf confuses a program's libraries with those that its parent had.
# BusyBox would take a bare name for a command of its own.
# shellcheck disable=SC2016 # The dollar signs are for the programs.
set -eu
cd /tmp

/bin/bash -c 'declare -A seen
for ((n = 0; n < 4000; n++)); do word=$((n * n % 9973)); seen[${word//1/one}]=$n; done'

/usr/bin/mawk 'BEGIN { for (n = 0; n < 150000; n++) printf "%d %x line\n", n * 7919 % 100003, n }' >lines
/usr/bin/sort -k2 lines >sorted
head -c 500000 sorted | /usr/bin/xz >sorted.xz
/bin/gzip -6 <lines >lines.gz

/usr/bin/python3 -c '
import json, re
def depth(n): return 0 if n == 0 else 1 + max(map(depth, [n - 1]))
for n in range(150): re.findall(r"\d+", json.dumps(json.loads(str(list(range(400)))))), depth(20)'

/usr/bin/perl -ne '$count{$1}++ if /(\d\d) \w+/ && $. < 80000; END { print sort keys %count }' lines >counts

/usr/bin/sqlite3 :memory: '
CREATE TABLE t AS SELECT value AS n, hex(value * 7919 % 1009) AS k FROM generate_series(1, 30000);
CREATE INDEX by_k ON t(k);
SELECT count(DISTINCT a.k) FROM t a JOIN t b ON b.rowid = a.n / 2'

/usr/bin/git diff --no-index --stat lines sorted || true

for n in $(seq 12); do
	echo "int f$n(int *p, int n) { int s = 0; while (n--) s += p[n] * $n % 7 ? p[s & 3] : n; return s; }"
done >functions.c
# The compiler proper of gcc.
"$(find /usr/lib/gcc -name cc1)" -quiet -O2 functions.c
