# shellcheck shell=bash
# Runs the parts of a test run, several at a time, and adds up their results. check.sh reads this.

# How many parts run at once.
lanes=$(nproc)
# The folder in which a part that passes leaves its counts, or nothing to run every part.
memory=
# What, besides its command, decides a part's result.
inputs=

results=$(mktemp -d)
started=0
trap 'rm -rf "$results"' EXIT
# A part in the background does not get the terminal's Ctrl-C.
trap 'trap - INT TERM; kill 0' INT TERM

# Prints "passed failed skipped", from every closing line in a log.
counts() {
	awk '/^test result: /                                  { p += $4; f += $6; s += $8 }
		/^[0-9]+ passed, [0-9]+ failed, [0-9]+ skipped$/  { p += $1; f += $3; s += $5 }
		END                                               { print p + 0, f + 0, s + 0 }' "$1"
}

# The failed cases in a log. Those of the suite come with all that they said, which is indented.
failed_cases() {
	awk '/^FAIL / { print; within = 1; next }
		within && /^        / { print; next }
		{ within = 0 }
		/^---- .* stdout ----$/' "$1"
}

# Usage: run_part RESULT COMMAND... A command that prints no counts is one check.
run_part() {
	local result=$1 start=$SECONDS status p f s remembered=
	shift

	[[ -z $memory ]] || remembered=$memory/$(sha256sum <<<"$inputs $*" | cut -c1-32)
	if [[ -s $remembered ]]; then
		echo "=== passed before, with the same inputs: $*"
		cp "$remembered" "$result.counts"
		return
	fi

	echo "=== started: $*"
	if ((lanes == 1)); then
		"$@" 2>&1 | tee "$result.log"
	else
		"$@" >"$result.log" 2>&1
	fi
	status=$?
	read -r p f s < <(counts "$result.log")
	if ((status != 0)) && grep -q "^perf-regs: Debian's mirror does not have" "$result.log"; then
		echo "skipped: the mirror no longer has that kernel" | tee -a "$result.log"
		s=1 remembered=
	elif ((status != 0)); then
		echo "Failed: $*$(failed_cases "$result.log" | sed '1s/^/\n    /; 2,$s/^/    /')" >"$result.failed"
		((f > 0)) || f=1
	elif ((p + f + s == 0)) && ! grep -q '^test result: ' "$result.log"; then
		p=1
	fi
	echo "$p $f $s" >"$result.counts"
	[[ -z $remembered ]] || ((f > 0)) || cp "$result.counts" "$remembered"

	((lanes != 1)) || : >"$result.log"
	echo "=== $((SECONDS - start)) s: $*" >>"$result.log"
	flock "$results" cat "$result.log"
}

# Starts a part as soon as a lane is free.
check() {
	while (($(jobs -pr | wc -l) >= lanes)); do
		wait -n
	done
	((started += 1))
	run_part "$results/$started" "$@" &
}

skip() {
	echo "=== skipped: $*"
	((started += 1))
	echo "0 0 1" >"$results/$started.counts"
}

# Waits for every part, and prints the totals. A part that was killed has failed.
conclude() {
	local passed=0 failed=0 skipped=0 part p f s

	wait
	for ((part = 1; part <= started; part++)); do
		read -r p f s <"$results/$part.counts" || p=0 f=1 s=0
		((passed += p, failed += f, skipped += s))
		[[ ! -e $results/$part.failed ]] || cat "$results/$part.failed"
	done
	echo "=== $SECONDS s in all"
	echo "$passed passed, $failed failed, $skipped skipped"
	((failed == 0))
}
