# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Completion for perf-marker.

_perf_marker() {
	local word=${COMP_WORDS[COMP_CWORD]} choices='' i
	COMPREPLY=()

	for ((i = 2; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} == -- ]] || continue
		if declare -F _command_offset >/dev/null; then
			_command_offset $((i + 1))
		elif ((COMP_CWORD == i + 1)); then
			mapfile -t COMPREPLY < <(compgen -c -- "$word")
		fi
		return
	done

	if ((COMP_CWORD == 1)); then
		choices='emit span tee watch report slice export doctor --help'
	else
		case ${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD - 1]} in
		*:-[iof] | *:--input | *:--output | *:--file | *:--decoder) return ;; # file names
		*:-p | *:--pid | *:--admit | *:--mute) choices=$(cd /proc && echo [0-9]*) ;;
		*:--scope) choices='thread process all' ;;
		watch:-t | watch:--type) choices='string span value' ;;
		*:-[tnms] | *:--type | *:--count | *:--pages | *:--top | *:--span | *:--from | *:--to) return ;;
		emit:*) choices='--help --type --file' ;;
		span:* | tee:*) choices='--help --' ;;
		watch:*) choices='--help --pid --all-cpus --type --admit --mute --decoder --count --pages --json --' ;;
		report:*) choices='--help --input --from --to --scope --top --json' ;;
		slice:*) choices='--help --input --output --span --from --to --scope --no-markers' ;;
		export:*) choices='--help --input --output --decoder' ;;
		doctor:*) choices='--help' ;;
		esac
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _perf_marker perf-marker
