#!/bin/sh
# Installs or updates this kit on 64-bit Raspberry Pi OS or Debian, 12 or later. Run it as root.
# What the machine has stored, and the console's logins, are kept.
set -eu
cd "$(dirname "$0")"
home={{ prefix }}/{{ name }}
pip={{ prefix }}/venv/bin/pip

[ "$(id -u)" = 0 ] || { echo "Run this with sudo." >&2; exit 1; }
[ "$(getconf LONG_BIT)" = 64 ] || { echo "torch needs a 64-bit system." >&2; exit 1; }
[ "$PWD" != "$home" ] || { echo "Run the copy that you brought, not the installed one." >&2; exit 1; }

apt-get update -qq
apt-get install -y -qq --no-install-recommends python3-venv {{ kit.packages }}
{% if kit.packages %}
systemctl disable --now {{ kit.packages.split("-")[0] }}  # the package's own instance; ours has its own unit
{% endif %}
timedatectl set-ntp true || echo "Set up time sync: a node whose clock is 5 s ahead is locked out." >&2
id mibes >/dev/null 2>&1 || useradd --system --user-group --no-create-home --groups dialout mibes

umask 022
python3 -m venv {{ prefix }}/venv
# The default build of torch brings several GB of CUDA. An empty TORCH_INDEX uses pip's own settings.
index=${TORCH_INDEX-https://download.pytorch.org/whl/cpu}
$pip install --quiet --constraint constraints.txt ${index:+--index-url "$index"} torch
$pip install --quiet --force-reinstall --no-deps ./*.whl
$pip install --quiet --constraint constraints.txt ./*.whl

install -d -m 700 "$home" "$home/state"
rm -rf "$home/systemd" "$home/secrets/nodes" "$home/secrets/masks"
keep=--exclude=./state
[ ! -e "$home/secrets/logins.json" ] || keep="$keep --exclude=./secrets/logins.json"
# shellcheck disable=SC2086
tar -c $keep . | tar -x -C "$home"
chown -R mibes: "$home"
install -m 644 systemd/* /etc/systemd/system/

units="{% for unit in kit.services %}mibes-{{ unit }}.service {% endfor %}{{ "mibes-train.timer" if kit.role == "server" }}"
systemctl daemon-reload
for unit in $units; do
    systemctl enable "$unit"
    systemctl restart "$unit"
done
echo "Installed. Delete this copy of the kit, then check: sudo -u mibes {{ prefix }}/venv/bin/mibes doctor $home"
