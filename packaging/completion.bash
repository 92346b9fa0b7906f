# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2207 # bash-completion's way of filling COMPREPLY
# Completion for karena(1). The commands and their options come from the tool's own help.

# Prints the words that may follow an option, and fails if it takes none.
_karena_values() {
	local usage=$1 option=$2

	[[ $option == --* && $usage == *"  $option "[A-Z]* ]] || return
	[[ $option != --policy ]] ||
		sed -n '/^  --policy/,/ or all$/ { s/^  --policy NAME//; s/(.*)\| or \|,/ /g; p }' <<<"$usage"
}

_karena() {
	local cur prev words cword usage values index
	_init_completion || return

	if ((cword == 1)); then
		values=$("$1" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }')
		COMPREPLY=($(compgen -W "$values --help --version" -- "$cur"))
		return
	fi
	usage=$("$1" "${words[1]}" --help 2>/dev/null) || return

	# From the program's name on, the line is the program's.
	for ((index = 2; index <= cword; index++)); do
		if [[ $usage == *" PROGRAM"* && ${words[index]} != -* ]] &&
			! _karena_values "$usage" "${words[index - 1]}" >/dev/null; then
			_command_offset $index
			return
		fi
	done

	if [[ $prev == --base ]]; then
		_filedir
	elif values=$(_karena_values "$usage" "$prev"); then
		COMPREPLY=($(compgen -W "$values" -- "$cur"))
	elif [[ $cur == -* ]]; then
		values=$(grep -oE -- '^  --[a-z-]+' <<<"$usage")
		COMPREPLY=($(compgen -W "$values --help" -- "$cur"))
	elif [[ $usage == *PID* ]]; then
		values=$("$1" stats 2>/dev/null | awk '$1 ~ /^[0-9]+$/ { print $1 }')
		COMPREPLY=($(compgen -W "$values" -- "$cur"))
	elif [[ $usage == *FILE* || $usage == *TRACE* ]]; then
		_filedir
	fi
}

complete -F _karena karena
