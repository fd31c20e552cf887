"""`reduce`: shrinks a failing kernel to a few lines of LLVM IR, and gathers what a bug report needs."""
