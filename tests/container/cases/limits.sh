# Tenure finds the container's limit, and what is free under it.

# A program that nearly fills the limit stays in RAM, pass after pass.
case_hot() {
  control_finishes 200 container_load sweep 180 20
  finishes 200 "${auto[@]}" container_load sweep 180 20
  read_at_most 20
  wrote_at_most 100
}

# One that does not fit finishes, and moves its block about once in each pass.
case_sweep() {
  control_is_killed 200 container_load sweep 300 2
  finishes 200 "${auto[@]}" container_load sweep 300 2
  wrote_at_least 100
  read_at_most 660
  wrote_at_most 780
}

# Memory that is not a large block is paged too.
case_any_memory() {
  control_is_killed 100 container_load blocks 40000 4
  finishes 100 "${auto[@]}" container_load blocks 40000 4
  finishes 100 "${auto[@]}" container_load map-beside-block 150
}

# at_once COUNT COMMAND...
at_once() {
  local count=$1 jobs=() job status=0
  shift
  for ((job = 0; job < count; ++job)); do
    "$@" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=$?; done
  return $status
}

# Separate commands that start together keep the limit together.
case_together() {
  control_is_killed 200 at_once 4 container_load hold 100
  finishes 200 at_once 4 "${auto[@]}" container_load sweep 100 1
}

# Two blocks that each fit, and are filled at once, leave room for a moment without a watcher.
case_stalled() {
  local before
  for before in 50 55 60 65 70; do
    finishes 200 at_once 2 "${auto[@]}" container_stalled_fill $before $((120 - before))
  done
}

beside_neighbour() {
  "$@" &
  sleep 4
  container_load sweep 60 1 && wait $!
}

# A process at rest has made room before one without a cap needs it.
case_neighbour() {
  control_is_killed 200 beside_neighbour container_load rest 180 8
  finishes 200 beside_neighbour "${auto[@]}" container_load rest 180 8
}

# Runs a command three times at once, beside a table of 100 MiB in shared memory.
three_beside_table() {
  local status=0
  container_load make-file /dev/shm/table 100 || return
  at_once 3 "$@" || status=$?
  rm /dev/shm/table
  return $status
}

# Memory that three processes share counts once.
case_shared() {
  control_finishes 256 three_beside_table container_load attach /dev/shm/table
  finishes 256 three_beside_table "${auto[@]}" container_load attach /dev/shm/table
  wrote_at_most 8  # if it counted three times, each round would write their own blocks
}

after_filling_shm() {
  local status=0
  fallocate --length 220MiB /dev/shm/filling || return
  "$@" || status=$?
  rm /dev/shm/filling
  return $status
}

# What the container already uses is known before the first large block is touched.
case_start() {
  control_is_killed 300 after_filling_shm container_load sweep 200 1
  rm -f /dev/shm/filling  # the kernel may have killed the shell as well
  finishes 300 after_filling_shm "${auto[@]}" container_load sweep 200 1
  wrote_at_least 120
}

after_filling_slab() {
  local usage=memory.current
  [ "$CGROUP_VERSION" = v2 ] || usage=memory.kmem.usage_in_bytes
  container_load look-up 130000 || return
  [ "$(<"$cgroup/$usage")" -ge $((80 << 20)) ] || fail "the names take less than 80 MiB"
  "$@"
}

# The kernel's cache of file names is free memory.
case_slab() {
  control_finishes 200 after_filling_slab container_load hold 130
  finishes 200 after_filling_slab "${auto[@]}" container_load hold 130
  paged_nothing
}

# Runs a command in a child of the box that has no limit of its own, and is all that it can see.
in_child_cgroup() {
  mkdir "$cgroup/child" && echo $BASHPID >"$cgroup/child/cgroup.procs" || return
  unshare --mount sh -c 'mount --bind "$0" /sys/fs/cgroup/memory && exec "$@"' "$cgroup/child" "$@"
}

# As in an ECS task with only a task limit, `hierarchical_memory_limit` alone shows the limit.
case_hidden_parent() {
  control_is_killed 200 in_child_cgroup container_load sweep 300 1
  finishes 200 in_child_cgroup "${auto[@]}" container_load sweep 300 1
  wrote_at_least 100
}

# A size above the limit is lowered to it.
case_above_limit() {
  control_is_killed 200 container_load sweep 300 1
  finishes 200 tenure run --memory 1GiB -- container_load sweep 300 1
  said lowered
  wrote_at_least 100
}

# Four workers that load one model at once fit where they would not without sharing.
case_share() {
  local workers='for n in 1 2 3 4; do container_load serve 120 8 & jobs="$jobs $!"; done
    for job in $jobs; do wait $job || exit; done'
  control_is_killed 256 sh -c "$workers"
  finishes 256 tenure run --share -- sh -c "$workers"
  said 'sharing saved 3[0-9][0-9]'
  wrote_at_most 0
}

# A model that is too large to be all shared is paged, since a copy could not be.
case_share_and_page() {
  finishes 160 tenure run --share --memory auto -- sh -c \
    'container_load rest 200 4 & container_load rest 200 4 && wait $!'
  said 'sharing saved'
}

# The report is made outside the container, after it has gone.
case_record() {
  box 150 tenure run --record /disk/alone -- container_load blocks 100000 4
  exited_with 137
  said=$(tenure report /disk/alone | tr '\n' ' ')
  said 'killed, most likely for lack of memory.*limit of 150.0 MiB.*part, 1[2-5][0-9.]* MiB, was made at [a-z_:]*(make_blocks|numbered_block|run)'
  box 150 tenure run --record /disk/worker -- sh -c 'container_load hold 200; exit 5'
  exited_with 5
  said=$(tenure report /disk/worker | tr '\n' ' ')
  said 'container_load .* was killed for lack of memory.*part, 200.0 MiB'
}

case_record_full_disk() {
  mkdir /disk/small
  mount -t tmpfs -o size=100k tmpfs /disk/small
  finishes 150 tenure run --record /disk/small -- sh -c 'container_load hold 20 && echo done'
  said 'is not recorded.*No space.*done'
}
