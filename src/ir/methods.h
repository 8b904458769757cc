#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

// A PyTorch model may have several entry points, its methods, which share one state. Each has one
// or more variants: functions of that name, of which a call takes the first that it fits.

namespace gconv::ir {

inline constexpr std::string_view kForward = "forward";
inline constexpr size_t kMaxMethods = 256;
inline constexpr size_t kMaxVariants = 64;  // Of one method.

// Whether it has any PyTorch function but a single `forward`.
bool HasMethods(const Module& module);

// In the order of the functions, so the main method comes first.
std::vector<std::string> MethodNames(const Module& module);

// Their positions among the functions. Throws kInvalidInput if there is no such method.
std::vector<size_t> VariantsOf(const Module& module, std::string_view method);

// Whether it holds only after `train()` or `eval()`. The first of a method's variants that has a
// mode has the one that the model was saved in.
bool IsForOtherMode(const Module& module, size_t function);

// The positions of the other functions.
std::vector<size_t> InSavedMode(const Module& module);

// The positions of the functions, without the training variants of a method that has others.
std::vector<size_t> InEvalMode(const Module& module);

// A copy that has only the functions at these positions, and only their examples.
Module WithFunctions(const Module& module, std::span<const size_t> positions);

// Likewise for variants of one method, which becomes `forward`.
Module AsForward(const Module& module, std::span<const size_t> variants);

// Throws kBadFile.
void VerifyMethods(const Module& module);

}  // namespace gconv::ir
