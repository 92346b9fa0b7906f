# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# apt for Debian suites that the machine does not use. It reads the machine's mirror into private
# lists, and installs nothing.

# init_private_apt STATE_DIRECTORY SUITE...
init_private_apt() {
	# shellcheck disable=SC2016 # apt expands the field
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
	if [ -z "$mirror" ]; then
		echo "$0: apt lists no Debian mirror; try \`apt-get update\`" >&2
		exit 1
	fi
	mkdir -p "$1/lists/partial"
	apt_state=$(realpath "$1")
	shift
	for suite; do
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
	done >"$apt_state/sources.list"
	run_private_apt apt-get -qq update --error-on=any
}

# run_private_apt apt-get|apt-cache ARGUMENT...
run_private_apt() {
	"$@" -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$apt_state" \
		-o Dir::Etc::SourceList="$apt_state/sources.list" -o Dir::Etc::SourceParts=/dev/null \
		-o Dir::State::Lists="$apt_state/lists" -o Dir::State::status=/dev/null
}
