# A box is a new cgroup with a memory limit, as a container has. The machine has no swap.

# Prints the sectors that were read from the cases' two disks, and those written to them.
sectors_moved() {
  local -a fast slow
  read -ra fast </sys/block/vdb/stat
  read -ra slow </sys/block/vdc/stat
  echo $((fast[2] + slow[2])) $((fast[6] + slow[6]))
}

kills_since_boot() { sed -n 's/^oom_kill //p' /proc/vmstat; }

# box LIMIT_MIB COMMAND...
# Runs a program or a function in a box, whose folder it finds in `cgroup`. Whatever the result, it
# succeeds, and sets `code`, `said`, `kills` (for lack of memory), `read_mib` and `written_mib`.
box() {
  local limit_mib=$1 cgroup kills_before before after
  shift
  if [ "$CGROUP_VERSION" = v2 ]; then
    cgroup=$(mktemp -d /sys/fs/cgroup/box.XXXXXX)
    echo "${limit_mib}M" >"$cgroup/memory.max"
  else
    cgroup=$(mktemp -d /sys/fs/cgroup/memory/box.XXXXXX)
    echo "${limit_mib}M" >"$cgroup/memory.limit_in_bytes"
  fi
  chmod 755 "$cgroup"
  # What is cached already is charged to another cgroup, and would be free memory for this one.
  sync
  echo 3 >/proc/sys/vm/drop_caches

  kills_before=$(kills_since_boot)
  before=($(sectors_moved))
  code=0
  said=$(exec 2>&1; echo $BASHPID >"$cgroup/cgroup.procs" && "$@") || code=$?
  after=($(sectors_moved))
  kills=$(($(kills_since_boot) - kills_before))
  read_mib=$(((after[0] - before[0]) / 2048))
  written_mib=$(((after[1] - before[1]) / 2048))

  echo "in $limit_mib MiB: $*"
  [ -z "$said" ] || echo "  ${said//$'\n'/$'\n'  }"
  echo "  exit code $code, $kills killed, $read_mib MiB read, $written_mib MiB written"
}
