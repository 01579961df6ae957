# A cap holds for a process that changes its user, and leaves nothing when a process ends.

case_setuid_fits() {
  control_finishes 200 container_load hold-as-nobody 165
  finishes 200 "${auto[@]}" container_load hold-as-nobody 165
  paged_nothing
}

case_setuid_pages() {
  control_is_killed 100 container_load hold-as-nobody 150
  finishes 100 "${auto[@]}" container_load hold-as-nobody 150
  wrote_at_least 50
}

# Memory that grows with no call at all, as each child copies what it changes.
case_fork() {
  control_is_killed 200 container_load change-in-children 150 2
  finishes 200 "${auto[@]}" container_load change-in-children 150 2
}

# Without a cap, the idle pages of one worker make way for the next one's block.
case_turns() {
  control_finishes 100 container_load take-turns 80 12
  finishes 100 tenure run -- container_load take-turns 80 12
  finishes 100 tenure run --quiet --keep-warm 30s -- container_load take-turns 80 12
}

left_nothing() {
  local left
  left=$(ls -A /dev/shm; ls -A --ignore lost+found /disk; tail -n +2 /proc/sysvipc/shm)
  [ -z "$left" ] || fail "it left behind: $left"
}

# After a job that fits, one that pages, and one that pages and ends by SIGKILL.
case_leftovers() {
  control_finishes 100 container_load sweep 20 1
  finishes 100 "${auto[@]}" container_load sweep 20 1
  left_nothing

  finishes 100 "${auto[@]}" container_load sweep 150 1
  wrote_at_least 50
  left_nothing

  box 100 "${auto[@]}" container_load sweep-and-die 150 1
  exited_with 137
  [ "$kills" -eq 0 ] || fail "it was killed for lack of memory"
  wrote_at_least 50
  left_nothing
}
