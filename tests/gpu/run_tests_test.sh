#!/usr/bin/env bash
# Runs run-tests in a pack whose programs are mocks.
set -uo pipefail

pack=$TEST_TMPDIR/pack
summary=$pack/results/summary.txt
mkdir -p "$pack"/{suite,bin,benchmarks,tools}
cp tests/gpu/run-tests "$pack"
echo v1 >"$pack/REVISION"

# A mock notes each call. A file `does-NAME` holds what it does then.
for program in suite/{gpu,ranks,core,io}_test bin/{reel-bench,fashion_mnist} benchmarks/compare \
  tools/{compute-sanitizer,python3}; do
  # shellcheck disable=SC2016
  printf '#!/bin/bash\nname=${0##*/}\necho "$name $*" >>calls\n[[ ! -e does-$name ]] || source "./does-$name"\n' \
    >"$pack/$program"
  chmod +x "$pack/$program"
done
export PATH=$pack/tools:$PATH

fail() {
  echo "FAILED at line ${BASH_LINENO[-2]}: $*"
  cat "$TEST_TMPDIR/output" "$summary"
  exit 1
}

# run STATUS ARGUMENT...
run() {
  : >"$pack/calls"
  "$pack/run-tests" --jobs 8 "${@:2}" &>"$TEST_TMPDIR/output"
  local status=$?
  ((status == $1)) || fail "the status is $status"
}

has() { grep -qE -- "$2" "$1" || fail "$1 lacks '$2'"; }
lacks() { ! grep -qE -- "$2" "$1" || fail "$1 has '$2'"; }
does() { echo "$2" >"$pack/does-$1"; }

# It goes on past a failure and a hang, in the order of the stages. The hang's child ends too.
does core_test 'echo "the sum is wrong"; exit 42'
does io_test 'sleep 1000 & echo $! >child; wait'
does fashion_mnist 'echo "test accuracy: 0.8999"'
does compare 'echo "a table of ratios"'
run 1 --limit 3
has "$summary" '^FAILED +core_test-0 .*status 42'
has "$summary" '^the sum is wrong'
has "$summary" '^TIMED-OUT +io_test-0'
has "$summary" '^FAILED +fashion-mnist .*0.8999'
has "$summary" '^a table of ratios'
has "$summary" '^[0-9]+ passed, 2 failed, 1 timed out, 0 skipped, 0 left to do$'
grep -oE 'smoke: NVRTC|^core_test|^fashion|^compute|^compare' "$pack/calls" | uniq | paste -s >"$TEST_TMPDIR/order"
has "$TEST_TMPDIR/order" '^smoke: NVRTC.core_test.fashion.compute.compare$'
! grep -qs '^State:.[RS]' "/proc/$(<"$pack/child")/status" || fail "the child lives on"
tar -xzOf "$pack/results/logs.tar.gz" jobs/core_test-0.log >"$TEST_TMPDIR/log"
has "$TEST_TMPDIR/log" 'the sum is wrong'

# A second run repeats nothing, and --retry only what has not passed.
run 1
lacks "$pack/calls" '_test|fashion|compare'
rm "$pack"/does-{core,io}_test
does fashion_mnist 'echo "test accuracy: 0.9100"'
run 0 --retry --data "$TEST_TMPDIR"
has "$pack/calls" "^fashion_mnist --device cuda --data /"
lacks "$pack/calls" 'gpu_test|compare'

# A command goes before the suites alone.
run 0 compute-sanitizer --error-exitcode=1
has "$pack/calls" '^compute-sanitizer --error-exitcode=1 suite/core_test --device=cuda'
lacks "$pack/calls" 'fashion'

# What the budget has cut short is resumed. A tool that is missing is no failure.
rm -r "$pack/results"
does io_test 'sleep 1000'
does python3 'exit 1'
run 1 --seconds 3 --only suites
has "$summary" '^UNFINISHED +io_test-0'
rm "$pack/does-io_test"
run 0
has "$pack/calls" '^io_test'
lacks "$pack/calls" '^core_test'
has "$summary" '^SKIPPED +bench-peers .*no PyTorch'

# A run that is told to end leaves its results.
rm -r "$pack/results"
# shellcheck disable=SC2016
does fashion_mnist 'read -r _ _ _ runner _ <"/proc/$PPID/stat"; kill "$runner"; sleep 1000'
run 1 --only fashion --only benchmarks
has "$summary" '^UNFINISHED +fashion-mnist .*interrupted'
has "$summary" '^NOT-RUN +bench-reel'
[[ -s $pack/results/logs.tar.gz ]] || fail "there is no archive"

for bad in "--minutes 0" "--only nothing" "--data /nowhere" "--frobnicate" "no-such-program"; do
  # shellcheck disable=SC2086
  run 2 $bad
done
echo v2 >"$pack/REVISION"
run 2
has "$TEST_TMPDIR/output" 'another revision'
