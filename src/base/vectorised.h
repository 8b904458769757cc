#pragma once

// As an attribute, compiles a function for several instruction sets, of which the best is chosen
// when the program loads. A function that it calls uses that instruction set only if inlined.
#ifdef __x86_64__
#define GCONV_VECTORISED gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")
#else
#define GCONV_VECTORISED
#endif
