# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# What the scripts share: installing Debian packages and building.
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

# Debian starts a server as it installs it. The tests run their own, so those that were installed
# only for them are turned off again.
stop_services() {
	[[ -d /run/systemd/system ]] || return 0
	local unit
	for unit in $(dpkg -L "$@" | sed -n 's|^.*/systemd/system/\([^/@]*\.service\)$|\1|p'); do
		as_root systemctl disable --quiet --now "$unit"
	done
}

# install_packages LIST...: whatever is missing of these files in scripts/packages. A package that
# some Debian lacks is written as apt's pattern ?exact-name(NAME), which may match nothing.
install_packages() {
	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian: assuming the equivalents of scripts/packages are installed." >&2
		return
	fi
	local missing
	mapfile -t missing < <(cd "$root/scripts/packages" && comm -23 <(sort -u "$@") \
		<(dpkg-query -Wf '${db:Status-Status} ${Package}\n' |
			sed -n 's/^installed \(.*\)/\1\n?exact-name(\1)/p' | sort -u))
	((${#missing[@]})) || return 0
	if ((EUID != 0)) && ! command -v sudo >/dev/null; then
		echo "Packages are missing and there is no sudo. As root, run this, then try again:" >&2
		echo "  apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
		exit 1
	fi
	echo "Installing ${missing[*]}" >&2
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
	as_root "${apt[@]}" update >&2
	as_root "${apt[@]}" install --no-install-recommends "${missing[@]}" >&2 </dev/null
	missing=("${missing[@]#"?exact-name("}")
	stop_services "${missing[@]%)}"
}

# configure FOLDER [MESON_OPTION...]: quiet unless it fails.
configure() {
	local folder=$root/$1 again=() log
	shift
	[[ -f $folder/build.ninja ]] && again=(--reconfigure)
	log=$(meson setup "${again[@]}" "$@" "$folder" "$root" 2>&1) || {
		echo "$log" >&2
		return 1
	}
}

# One clang build with ASan and UBSan serves both the unit tests and the fuzzers.
configure_sanitized() {
	CC=clang configure build-asan -Db_sanitize=address,undefined -Db_lundef=false \
		-Doptimization=1 -Dfuzz=true -Ddebug=false -Dc_args=-gline-tables-only
}

# The sanitizers of Debian 12 cannot map their shadow memory under some kernels' wide ASLR.
sanitized() {
	local fixed_layout=()
	setarch -R true 2>/dev/null && fixed_layout=(setarch -R)
	ASAN_OPTIONS=abort_on_error=1 TSAN_OPTIONS=halt_on_error=1 \
		UBSAN_OPTIONS=halt_on_error=1:abort_on_error=1:print_stacktrace=1 "${fixed_layout[@]}" "$@"
}

# Debian's interpreter is the one that sees Debian's pytest. Most tests wait more than they compute.
end_to_end() {
	/usr/bin/python3 -m pytest -q --numprocesses "$(($(nproc) < 8 ? $(nproc) + 1 : 8))" \
		--dist loadfile "$root/tests" "$@"
}
