#!/bin/sh
# SPDX-License-Identifier: MIT
# Spans from a shell script. Run it as: perf marker record -- sh spans.sh
for file in /bin/sh /bin/bash; do
	# shellcheck disable=SC2016 # the inner shell expands it
	perf-marker span compress -- sh -c 'perf-marker emit "$0" && gzip -9 <"$0" >/dev/null' "$file"
done
