#!/bin/sh
# The whole story, on real compilers and the simulator. `make demo` runs it from the top of the checkout.
set -eu

history=.regress/kernel-history
progress=.regress/demo-progress.log
mkdir -p .regress

# step EXPECTED_EXIT_CODE TITLE COMMAND...
# Progress messages are shown only if the step goes wrong.
step() {
  expected=$1
  printf '\n=== %s ===\n' "$2"
  shift 2
  python -c 'import shlex, sys; print("$", shlex.join(sys.argv[1:]))' "$@"
  status=0
  "$@" 2>"$progress" || status=$?
  [ "$status" = "$expected" ] && return
  cat "$progress" >&2
  echo "demo: expected exit code $expected, got $status" >&2
  exit 1
}

echo "Looking for LLVM 22 and 23, which are downloaded unless they are installed"
regress toolchain add llvm@22 llvm@23 >/dev/null

step 1 "A flake: a whole HIP program on a simulated gfx1250, and the two instructions that race" \
  regress run examples/repro.hip --toolchain llvm@22 --seed 1

step 0 "The fix: with one more wait, no run is wrong and none has a race" \
  regress run examples/repro.hip --toolchain llvm@22 --seed 1 --flags=-DDRAIN --races --rule-out 5%

rm -rf "$history"
python examples/kernel_history.py "$history" --culprit 41 >/dev/null
step 0 "A flaky bisect: which of 64 commits dropped that wait?" \
  regress bisect git --repo "$history" --good v1 --bad main --suite "$history/pipeline.toml" \
  --toolchain llvm@22 --seed 1

step 1 "A gate on real compilers: going back to LLVM 22 sinks an MFMA under a branch" \
  regress gate suites/mfma-convergence.toml -k mfma_16x16x128 --baseline llvm@23 --candidate llvm@22

step 0 "The dashboard" \
  regress dashboard --out .regress/dashboard
