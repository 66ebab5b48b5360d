# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Names, installs and fetches the distribution's packages.

# debian, ubuntu, fedora or arch, for them and their derivatives; otherwise other.
distribution() {
	local name
	for name in $(sed -nE 's/^ID(_LIKE)?=//p' "${OS_RELEASE:-/etc/os-release}" 2>/dev/null | tr -d "\"'"); do
		[[ ! $name =~ ^(debian|ubuntu|fedora|arch)$ ]] || { echo "$name" && return; }
	done
	echo other
}

codename() { sed -n 's/^VERSION_CODENAME=//p' "${OS_RELEASE:-/etc/os-release}"; }

# packages DISTRIBUTION GROUP...: a line "PROBE PACKAGE" for each in packages.txt.
packages() {
	local -A column=([ubuntu]=4 [fedora]=5 [arch]=6)
	awk -v column="${column[$1]:-3}" -v groups="${*:2}" -v gcc="$(g++ -dumpversion 2>/dev/null)" '
		BEGIN { gsub(/ /, "|", groups) }
		$1 ~ "(^|,)(" groups ")(,|$)" {
			name = $column == "=" ? $3 : $column
			sub(/GCC/, gcc, name)
			print $2, name
		}' "$ROOT/scripts/packages.txt"
}

# apt_install PACKAGE...: installs those that are missing, saying so first.
apt_install() (
	local installed package missing=()
	# shellcheck disable=SC2016 # dpkg expands it
	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
	for package; do
		[[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
	done
	((${#missing[@]})) || exit 0
	[[ -z ${NO_INSTALL:-} ]] || die "NO_INSTALL is set, and packages are missing. Run:
  sudo apt-get install --no-install-recommends ${missing[*]}"

	say "installing with apt-get (NO_INSTALL=1 forbids this): ${missing[*]}"
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600)
	((EUID == 0)) || apt=(sudo "${apt[@]}")
	lock "$CACHE/deps"
	"${apt[@]}" update >&2 && "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
)

# debian_mirror [LABEL]: where this host gets Debian from. Nothing on another distribution.
debian_mirror() {
	[[ $(distribution) == debian ]] || return 0
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' "Label: ${1:-Debian}" | awk 'NR == 1'
}

# private_apt DIR ARCHITECTURE deb|deb-src SUITE...: from here on, apt in this shell knows those
# suites alone and keeps its state in DIR, so the system's set-up is left as it is. It verifies
# what it fetches against Debian's keyring.
private_apt() {
	local dir=$1 architecture=$2 type=$3 suite mirror
	[[ $(debian_mirror) ]] || { say "error: this needs Debian's packages, and apt knows no Debian mirror" && return 1; }
	mkdir -p "$dir"/{lists,archives}/partial
	for suite in "${@:4}"; do
		if [[ $suite == *-security ]]; then mirror=$(debian_mirror Debian-Security); else mirror=$(debian_mirror); fi
		[[ -z $mirror ]] || echo "$type [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
	done >"$dir/sources.list"
	: >"$dir/status"
	APT=(-q -o "Dir::State::Lists=$dir/lists" -o "Dir::State::status=$dir/status"
		-o "Dir::State::extended_states=$dir/states" -o "Dir::Cache=$dir"
		-o "Dir::Etc::SourceList=$dir/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1
		-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
	apt-get "${APT[@]}" update >&2
}

# apt_unpack DIR SUITE ARCHITECTURE PACKAGE...: puts those packages' files under DIR.
apt_unpack() (
	local dir=$1 deb
	private_apt "$dir/apt" "$3" deb "$2" && cd "$dir/apt" && apt-get "${APT[@]}" download "${@:4}" || exit
	for deb in *.deb; do dpkg-deb -x "$deb" "$dir" || exit; done
	rm -rf "$dir/apt"
)
