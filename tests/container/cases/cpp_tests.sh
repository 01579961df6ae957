# The project's C++ tests, with huge pages on `always`. That is Debian's default, and many machines
# that run `make test` have `madvise`.

run_ctest() {
  # These need a compiler or binutils, which the machine lacks.
  local excluded='^Package\.'
  # These train networks, which takes too long where floating point is emulated.
  excluded+='|TrainProgram|EachNetwork'
  # This one needs a processor that is much faster than its disk, which an emulated one is not.
  excluded+='|FramePager.ReadsALoopAheadAndKeepsMostOfWhatFits'
  # And this one a processor that returns from a fault and reads a page within 100 microseconds.
  excluded+='|FramePager.LeavesABlockThatIsReadAtRandomToTheKernel'

  env -u TMPDIR ctest --test-dir "$BUILD" --output-on-failure --no-tests=error --timeout 900 \
    --parallel 2 --exclude-regex "$excluded" "$@" | grep --line-buffered -Ev '^ +Start +[0-9]+: '
}

case_cpp() { run_ctest; }

# The short ones among those that ask the kernel for its count of memory, faults or huge pages.
case_cpp_huge_pages() {
  local wanted='^(Kernel|Zeroed|Scratch|Refusals)\.|^(Bump|FramePager|Preload)\..*Huge'
  wanted+='|^Budget\.(HoldsByTheKernels|ADestroyed)|^Reallocate\.MovesThePages'
  wanted+='|^Preload\..*(Warm|Trim|GlibcKeep|DoNotStack)'
  run_ctest --tests-regex "$wanted"
}
