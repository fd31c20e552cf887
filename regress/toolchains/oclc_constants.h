// The control constants of ROCm's device libraries, for a root that lacks the oclc_*.bc files which define them.
#pragma once

#define REGRESS_CONTROL extern "C" __attribute__((constant, weak, visibility("hidden"))) const
REGRESS_CONTROL int __oclc_ABI_version = 600;
REGRESS_CONTROL int __oclc_ISA_version = REGRESS_ISA_VERSION;
REGRESS_CONTROL bool __oclc_wavefrontsize64 = REGRESS_ISA_VERSION < 10000;
REGRESS_CONTROL unsigned __oclc_wavefrontsize_log2 = REGRESS_ISA_VERSION < 10000 ? 6 : 5;
REGRESS_CONTROL bool __oclc_finite_only_opt = false;
REGRESS_CONTROL bool __oclc_unsafe_math_opt = false;
REGRESS_CONTROL bool __oclc_daz_opt = false;
REGRESS_CONTROL bool __oclc_correctly_rounded_sqrt32 = true;
#undef REGRESS_CONTROL
