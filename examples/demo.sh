#!/bin/sh
# The whole story, on real compilers and the simulator. `make demo` runs it from the top of the checkout.
set -eu

# step EXPECTED_EXIT_CODE TITLE COMMAND...
step() {
  expected=$1
  printf '\n\n=== %s ===\n' "$2"
  shift 2
  python -c 'import shlex, sys; print("$", shlex.join(sys.argv[1:]), end="\n\n")' "$@"
  status=0
  "$@" || status=$?
  [ "$status" = "$expected" ] || { echo "demo: expected exit code $expected, got $status" >&2; exit 1; }
}

history=.regress/kernel-history
site=.regress/dashboard

step 0 "Compilers: LLVM 22 and 23, downloaded unless they are installed" \
  regress toolchain add llvm@22 llvm@23

step 0 "A flake: without the drain, a few sums are wrong in some runs" \
  regress run suites/lds-drain.toml --toolchain llvm@22 --seed 1

step 0 "The fix: evidence to paste into a pull request" \
  regress compare --suite suites/lds-drain.toml --toolchain llvm@22 --seed 1 --format markdown \
  --baseline 'pipeline[drain=0]' --candidate 'pipeline[drain=1]'

step 1 "A gate on real compilers: going back to LLVM 22 sinks an MFMA under a branch" \
  regress gate suites/mfma-convergence.toml --baseline llvm@23 --candidate llvm@22

step 0 "The other way round, the gate accepts and reports the fix" \
  regress gate suites/mfma-convergence.toml --baseline llvm@22 --candidate llvm@23

rm -rf "$history"
python examples/kernel_history.py "$history" --culprit 41 >/dev/null
step 0 "A flaky bisect: which commit dropped the drain?" \
  regress bisect git --repo "$history" --good v1 --bad main --suite "$history/pipeline.toml" \
  --toolchain llvm@22 --seed 1

step 0 "The dashboard" \
  regress dashboard --out "$site"
