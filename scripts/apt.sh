# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Fetches Debian packages without installing them or touching the system's apt set-up.

# apt_download DIR SUITE ARCHITECTURE PACKAGE...: apt verifies them against Debian's keyring.
apt_download() (
	local dir=$1 suite=$2 architecture=$3 mirror
	shift 3
	# shellcheck disable=SC2016 # apt expands it
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | awk 'NR == 1')
	[[ $mirror ]] || die "apt knows no Debian mirror; run apt-get update"
	mkdir -p "$dir/lists/partial" && cd "$dir" || exit
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
	: >status
	local apt=(apt-get -o "Dir::State::Lists=$PWD/lists" -o "Dir::State::status=$PWD/status"
		-o "Dir::Cache=$PWD" -o "Dir::Etc::SourceList=$PWD/sources.list"
		-o Dir::Etc::SourceParts=/dev/null -o "APT::Sandbox::User=$(id -un)"
		-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
	"${apt[@]}" update && "${apt[@]}" download "$@"
)

# The packages of the given groups in packages.txt.
packages() {
	awk -v groups=" $* " 'index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
		"$ROOT/scripts/packages.txt" | sort -u
}
