# What a case expects of a box. A check that does not hold says why, and ends the case.

fail() { echo "FAULT: $*" >&2; exit 1; }

has_finished() { [ "$code" -eq 0 ] && [ "$kills" -eq 0 ]; }

# These three take the arguments of `box`.

finishes() {
  box "$@"
  has_finished || fail "it did not finish"
}

# Without Tenure, to show that the program is right and that it fits.
control_finishes() {
  box "$@"
  has_finished || fail "the control did not finish without Tenure"
}

# Without Tenure, to show that the limit is real and that the program does not fit.
control_is_killed() {
  box "$@"
  [ "$code" -ne 0 ] && [ "$kills" -gt 0 ] || fail "the control was not killed without Tenure"
}

# The others are about the last box. The disks' traffic is what the kernel counted, in MiB.

exited_with() { [ "$code" -eq "$1" ] || fail "its exit code is $code, not $1"; }
said() { [[ $said =~ $1 ]] || fail "it did not say '$1', but: $said"; }
read_at_least() { [ "$read_mib" -ge "$1" ] || fail "it read less than $1 MiB"; }
read_at_most() { [ "$read_mib" -le "$1" ] || fail "it read more than $1 MiB"; }
wrote_at_least() { [ "$written_mib" -ge "$1" ] || fail "it wrote less than $1 MiB"; }
wrote_at_most() { [ "$written_mib" -le "$1" ] || fail "it wrote more than $1 MiB"; }

paged_nothing() {
  said 'paged nothing'
  wrote_at_most 0
}
