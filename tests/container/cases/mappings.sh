# Private mappings of a file of 300 MiB, under a limit of 200. The kernel can drop the pages that
# are unchanged, so a program that only reads finishes without Tenure too.

# Under Tenure, the program reads about as much as with the kernel alone, and copies no clean page.
reads_like_control() {
  local control_mib
  container_load make-file table 300
  control_finishes 200 "$@"
  control_mib=$read_mib
  finishes 200 "${auto[@]}" "$@"
  read_at_most $((2 * control_mib + 300))
  wrote_at_most 20
}

case_mapped() { reads_like_control container_load read-at-random table read-only 3000; }

case_writable_random() { reads_like_control container_load read-at-random table writable 3000; }

case_writable_loop() {
  reads_like_control container_load read-in-loop table writable 3
  read_at_least 500  # the whole file, and twice more the part that does not fit
}

case_writable_changed() {
  container_load make-file table 300
  control_is_killed 200 container_load change-file table
  finishes 200 "${auto[@]}" container_load change-file table
  wrote_at_least 100
}
