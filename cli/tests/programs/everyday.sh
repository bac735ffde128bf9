#!/bin/bash
# Gives each of ten everyday programs about a second of work in a guest. It runs in Debian's root.
set -eu
cd /tmp

declare -A seen
for ((n = 0; n < 4000; n++)); do
	word=$((n * n % 9973))
	seen[${word//1/one}]=$n
done
echo "${#seen[@]}"

mawk 'BEGIN { for (n = 0; n < 150000; n++) printf "%d %x line\n", n * 7919 % 100003, n }' >lines
sort -k2 lines >sorted
head -c 500000 sorted | xz >sorted.xz
gzip -6 <lines >lines.gz

python3 -c '
import json, re
def depth(n): return 0 if n == 0 else 1 + max(map(depth, [n - 1]))
for n in range(150): re.findall(r"\d+", json.dumps(json.loads(str(list(range(400)))))), depth(20)'

perl -ne '$count{$1}++ if /(\d\d) \w+/ && $. < 80000; END { print scalar(sort keys %count), "\n" }' lines >/dev/null

sqlite3 :memory: 'CREATE TABLE t AS SELECT value AS n, hex(value * 7919 % 1009) AS k FROM generate_series(1, 30000);
	CREATE INDEX by_k ON t(k); SELECT count(DISTINCT a.k) FROM t a JOIN t b ON b.rowid = a.n / 2'

git diff --no-index --stat lines sorted || true

for n in {1..12}; do
	echo "int f$n(int *p, int n) { int s = 0; while (n--) s += p[n] * $n % 7 ? p[s & 3] : n; return s; }"
done >functions.c
gcc -O2 -S functions.c
