#pragma once

#include <string_view>

#include "converters/readable/file/support_code.h"
#include "converters/readable/file/weights_file.h"
#include "files/loss.h"
#include "ir/module.h"

namespace gconv::readable::aten {

// The statement `class Model` for a module that has no graph.
inline constexpr std::string_view kModelWithoutGraph = R"(class Model(torch.nn.Module):
    def forward(self, *args, **kwargs):
        raise NotImplementedError("this model was saved without a graph, and holds only its state")
)";

// Whether the module is PyTorch's: it has a graph with a signature, or no function at all.
bool IsFromPyTorch(const ir::Module& module);

// Prints such a module, and gives `weights` all that the code leaves out. The imports and the
// support code serve `appendix` too.
Sections Print(const ir::Module& module, std::string_view appendix, const LossHandler& on_loss,
               WeightsWriter& weights);

}  // namespace gconv::readable::aten
