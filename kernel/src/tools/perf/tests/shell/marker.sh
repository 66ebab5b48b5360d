#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Count, record and trace markers

set -e

if [ ! -d /sys/bus/event_source/devices/marker ]; then
	echo "Skipped: the kernel has no marker PMU"
	exit 2
fi

perfdata=$(mktemp /tmp/__perf_test.perf.data.XXXXX)
trap 'rm -f "$perfdata" "$perfdata".old' EXIT

workload=(perf test -w marker one two)
markers=$'one\ntwo\ntype=0x7 data=01fe'

# check WHAT EXPECTED ACTUAL
check() {
	if [ "$2" != "$3" ]; then
		printf '%s: expected\n%s\nbut got\n%s\n' "$1" "$2" "$3"
		exit 1
	fi
}

count() {
	perf stat -x, -e "$1" "${workload[@]}" 2>&1 | cut -d, -f1
}

check list marker "$(perf list --raw-dump pmu | tr ' ' '\n' | grep -x marker)"
check stat 3 "$(count marker)"
check filter 1 "$(count marker/type=7/)"

perf record -q -B -N --no-bpf-event -o "$perfdata" -e marker "${workload[@]}"
check script "$markers" "$(perf script -i "$perfdata" -F marker | sed 's/ *$//')"

if perf check -q feature libtraceevent; then
	traced=$(perf trace -e marker "${workload[@]}" 2>&1)
	check trace "$markers" "$(echo "$traced" | sed -n 's/.* marker[:u]*(\(.*\))$/\1/p')"
fi
