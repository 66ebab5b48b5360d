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
		choices="--help --version $(perf-marker --help | grep -o '^  [a-z][a-z]*')"
	else
		local help previous=${COMP_WORDS[COMP_CWORD - 1]} value=''
		help=$(perf-marker "${COMP_WORDS[1]}" --help 2>/dev/null)
		# In the help, an option's value follows it after one space: "-i,--input FILE".
		if [[ $previous =~ ^--?[a-zA-Z][a-z-]*$ && $help =~ [\ ,]$previous(,\ *--[a-z-]+)?\ ([A-Z]+([.:][^[:space:]]*)?)[[:space:]] ]]; then
			value=${BASH_REMATCH[2]}
		fi
		case $value in
		'') choices="$(grep -oE -- '^ +(-[a-zA-Z], *)?--[a-z-]+' <<<"$help" | grep -oE -- '--[a-z-]+')" ;;
		PID) choices=$(cd /proc && echo [0-9]*) ;;
		TYPE) choices='string span value' ;;
		*\{*\}) choices=${value#*\{} && choices=${choices//[,\}]/ } ;;
		*) return ;; # file names
		esac
		[[ ! $value && $help == *' -- '* ]] && choices+=' --'
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _perf_marker perf-marker
