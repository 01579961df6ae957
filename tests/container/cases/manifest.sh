# The example's Kubernetes manifest, run as a node would run it. Only its limit is smaller, and the
# program is another. The node's seccomp profile is not applied.

# from_manifest PATTERN: prints what the pattern's group matches in the manifest.
from_manifest() {
  sed -nE "s/.*$1.*/\\1/p" "$SOURCE/examples/container/deployment.yaml" | grep . ||
    fail "the manifest has nothing like '$1'"
}

# enter_pod USER VOLUME COMMAND...: in new namespaces, confines itself and becomes the command.
enter_pod() {
  set -euo pipefail
  local user=$1 volume=$2 point
  shift 2
  # A container sees only its own cgroup.
  if [ "$CGROUP_VERSION" = v2 ]; then
    umount /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
  else
    umount /sys/fs/cgroup/memory
    mount -t cgroup -o memory cgroup /sys/fs/cgroup/memory
  fi
  for point in $(findmnt --list --noheadings --output TARGET | sort -u); do
    [ "$point" = /proc ] || mount -o remount,bind,ro "$point"
  done
  mount --bind /disk/volume "$volume"
  mount -o remount,bind,rw "$volume"
  cd /
  exec env -i PATH="$PATH" setpriv --reuid "$user" --regid "$user" --clear-groups \
    --inh-caps -all --bounding-set -all --no-new-privs "$@"
}

# The command is process 1, and a kill for lack of memory ends all processes, as from Kubernetes 1.28.
in_pod() {
  [ "$CGROUP_VERSION" = v1 ] || echo 1 >"$cgroup/memory.oom.group"
  unshare --cgroup --ipc --mount --pid --mount-proc --fork \
    bash -c "$(declare -f enter_pod); enter_pod \"\$@\"" - "$pod_user" "$pod_volume" "$@"
}

case_manifest() {
  local pod_user pod_volume words command
  pod_user=$(from_manifest 'runAsUser: ([0-9]+)')
  pod_volume=$(from_manifest 'mountPath: ([a-z/]+)')
  words=$(from_manifest 'command: \[(.*)\]')
  read -ra command <<<"${words//,/}"
  mkdir -p "$pod_volume"
  mkdir -m 777 /disk/volume  # as an emptyDir is made
  chmod o+x /root  # the build may be in there

  control_finishes 100 in_pod sh -c 'echo $$; grep -E "^(Uid|CapBnd|NoNewPrivs)" /proc/$$/status
    for folder in / /tmp /var/tmp /dev/shm /disk "$0"; do [ ! -w $folder ] || echo writes $folder; done' "$pod_volume"
  said "^1.Uid:(.$pod_user){4}.CapBnd:.0+.NoNewPrivs:.1.writes $pod_volume\$"

  control_is_killed 100 in_pod container_load sweep 150 1
  finishes 100 in_pod "${command[@]}" container_load sweep 150 1
  wrote_at_least 50

  # A program that also outgrows --disk is killed.
  words=$(from_manifest '--disk, ([0-9A-Za-z]+)')
  box 100 in_pod "${command[@]/$words/32Mi}" container_load blocks 60000 4
  [ "$kills" -gt 0 ] || fail "it was not killed"
  said 'may be killed.*raise --disk'

  # The container restarts. Its small blocks are paged only if it may use ptrace on itself.
  finishes 100 in_pod "${command[@]}" container_load blocks 32000 4
  wrote_at_least 30

  words=$(from_manifest '--record, ([a-z/]+)')
  finishes 100 in_pod tenure report "$words" --run 2
  said 'container_load.*was.killed,.most.likely.for.lack.of.memory'
  said 'Paging.did.not.save.it'
}
