#!/bin/sh
# Installs or updates this kit on 64-bit Raspberry Pi OS or Debian, 12 or later. Run it as root.
# What the machine has stored, its residents and the console's logins are kept.
# If anything fails, the version that was running before is left running.
set -eu
cd "$(dirname "$0")"
prefix={{ prefix }}
home=$prefix/{{ name }}
before=$home.before
software={{ software }}
units="{{ units | join(" ") }}"
unit_folder=/etc/systemd/system
settle_s=12

fail() {
    echo "$1" >&2
    exit 1
}

install_packages() {
    missing=
    for package in {{ packages | join(" ") }}; do
        dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null | grep -qx installed ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    # shellcheck disable=SC2086
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends $missing; } ||
        fail "These packages could not be installed, and nothing was changed:$missing"
{% if kit.own_service %}
    systemctl disable --now {{ kit.own_service }}  # the package's own instance; ours has its own unit
{% endif %}
}

# Each version has a folder of its own, so the running one is not touched.
install_software() {
    [ ! -e "$software/complete" ] || return 0
    rm -rf "$software"
    python3 -m venv "$software"
    pip="$software/bin/pip install --quiet --disable-pip-version-check --no-cache-dir"
    if [ -d wheels ]; then
        pip="$pip --no-index --find-links wheels"
    else
        # The default build of torch brings several GB of CUDA. An empty TORCH_INDEX uses pip's own settings.
        index=${TORCH_INDEX-{{ torch_index }}}
        $pip --no-deps ${index:+--index-url "$index"} "{{ torch }}"
    fi
    $pip --constraint constraints.txt {{ requirements | join(" ") }}
    "$software/bin/python" -c "import torch, gateway_bridge.main, server_app.main, client_app.main"
    touch "$software/complete"
}

each_unit() {
    for unit in $units; do
        systemctl "$1" "$unit"
    done
}

# New software may migrate the stores, after which the old would refuse them. So they are then copied too.
keep_present_version() {
    rm -rf "$before"
    install -d -m 700 "$before" "$before/units"
    for unit in systemd/*; do
        cp "$unit_folder/${unit#systemd/}" "$before/units" 2>/dev/null || true
    done
    if grep -qs "$software/" "$before"/units/*; then
        mkdir "$before/home"
        tar -c -C "$home" --exclude=./state . | tar -x -C "$before/home"
    else
        each_unit stop
        cp -a "$home" "$before/home"
    fi
}

install_settings() {
    install -d -m 700 "$home" "$home/state"
    rm -rf "$home/systemd" "$home/code" "$home/secrets/nodes" "$home/secrets/masks" "$home"/*.whl
    leave="--exclude=./state --exclude=./wheels --exclude=*.whl"
    [ ! -e "$home/secrets/logins.json" ] || leave="$leave --exclude=./secrets/logins.json"
    set -f
    # shellcheck disable=SC2086
    tar -c $leave . | tar -x -C "$home"
    set +f
    chown -R mibes: "$home"
    install -m 644 systemd/* "$unit_folder"
    systemctl daemon-reload
}

check_that_it_stays_up() {
    sleep $settle_s
    for unit in $units; do
        systemctl is-active --quiet "$unit" || fail "$unit is not running. See: journalctl -u $unit"
        restarts=$(systemctl show --value --property NRestarts "$unit")
        [ "${restarts:-0}" = 0 ] || fail "$unit keeps stopping. See: journalctl -u $unit"
    done
}

go_back() {
    set +e
    each_unit stop
    if [ "$step" = swapping ]; then
        [ -d "$before/home/state" ] || mv "$home/state" "$before/home/state"
        rm -rf "$home.failed"
        mv "$home" "$home.failed"
        mv "$before/home" "$home"
        chown -R mibes: "$home"
        cp "$before"/units/* "$unit_folder"
        systemctl daemon-reload
    fi
    rm -rf "$before"
    each_unit restart
}

on_exit() {
    case $step in
    building) [ -e "$software/complete" ] || rm -rf "$software" ;;
    keeping | swapping) go_back ;;
    *) return ;;
    esac
    echo "The kit was not installed. Whatever ran here before is still running." >&2
}

remove_unused_software() {
    for folder in "$prefix"/software/* "$prefix/venv"; do
        [ -L "$folder" ] || grep -qs "$folder/" "$unit_folder"/mibes-* || rm -rf "$folder"
    done
    # The commands are at the same place whichever version is installed.
    if [ -L "$prefix/venv" ] || [ ! -e "$prefix/venv" ]; then
        ln -sfn "$software" "$prefix/venv"
    fi
}

[ "$(id -u)" = 0 ] || fail "Run this with sudo."
[ "$(getconf LONG_BIT)" = 64 ] || fail "torch needs a 64-bit system."
[ "$PWD" != "$home" ] || fail "Run the copy that you brought, not the installed one."
umask 022
step=building
trap on_exit EXIT
trap 'exit 1' HUP INT TERM

install_packages
timedatectl set-ntp true 2>/dev/null || echo "Set up time sync: a node whose clock is 5 s ahead is locked out." >&2
id mibes >/dev/null 2>&1 || useradd --system --user-group --no-create-home --groups dialout mibes
install_software
"$software/bin/python" -c "import pathlib, mibes.site; mibes.site.load_site(pathlib.Path())"

step=first
if [ -e "$home/site.toml" ]; then
    step=keeping
    keep_present_version
    step=swapping
fi
install_settings
each_unit enable
each_unit restart
check_that_it_stays_up

step=finished
rm -rf "$before" "$home.failed"
remove_unused_software
echo "Installed. Delete this copy of the kit, then check: sudo -u mibes $prefix/venv/bin/mibes doctor $home"
