# Tenure beside the kernel's swap: their traffic for the same program, and both at once.

turn_swap_on() {
  fallocate --length 2GiB swap
  chmod 600 swap
  mkswap --quiet swap
  swapon swap
}

# moves_percent_of_swap PERCENT LIMIT_MIB COMMAND...
moves_percent_of_swap() {
  local percent=$1 limit_mib=$2 most_mib
  shift 2
  turn_swap_on
  box "$limit_mib" "$@"
  swapoff swap
  rm swap
  has_finished || fail "it did not finish with the kernel's swap"
  most_mib=$(((read_mib + written_mib) * percent / 100))
  finishes "$limit_mib" "${auto[@]}" "$@"
  [ $((read_mib + written_mib)) -le $most_mib ] || fail "it moved more than $most_mib MiB"
}

case_random_reads() { moves_percent_of_swap 150 100 container_load gather 200 40000; }

case_random_writes() { moves_percent_of_swap 150 100 container_load scatter 200 40000; }

# The loop's peak is 492 MiB. With knowledge of the future, one could move about half as much as swap.
case_training_trace() {
  moves_percent_of_swap 100 197 container_replay "$SOURCE/bench/traces/gpt-train.csv" 2
  # The line at exit may pass the kernel's count by a twentieth at most.
  said 'it read ([0-9]+)\.([0-9]) GiB'
  read_at_least $(((10 * BASH_REMATCH[1] + BASH_REMATCH[2]) * 1024 * 95 / 1000))
}

# No byte is lost if the kernel takes a page just as that is being frozen.
case_swapping() {
  turn_swap_on
  trap 'swapoff swap' EXIT
  finishes 400 tenure run --memory 40MiB -- container_load sweep-while-swapped 80 4
  wrote_at_least 200
}
