#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/cuda/shared_bytes.h"
#include "schedule/backend.h"

// Everything here throws kDevice, with the cause and the remedy, if it needs a GPU, a driver or a
// library that is missing, or if this build has no CUDA backend.

namespace gconv::cuda {

// What Backend::Supports answers. It needs no GPU, and never throws.
bool Supports(const prim::Op& op, std::span<const DType> operands);

// A backend that also exchanges tensors with other libraries, without copying them through the
// host.
class Backend : public schedule::Backend {
 public:
  bool Supports(const prim::Op& op, std::span<const DType> operands) const override {
    return cuda::Supports(op, operands);
  }

  // Makes later work wait for the stream that writes the bytes. They must be on this device, and
  // not be empty. They are copied only if they are less aligned than the backend's own memory.
  virtual schedule::Memory Import(const SharedBytes& bytes) = 0;

  // Returns bytes that nothing else refers to, which needs a copy unless this is the memory's last
  // owner. They are complete once Synchronize returns.
  virtual SharedBytes Export(schedule::Memory memory, size_t size) = 0;

  virtual void Synchronize() = 0;
  virtual int device() const = 0;
};

// A compiled kernel, as an archive holds it.
struct StoredKernel {
  std::string key;           // A hash of all that the compiler was given.
  std::string architecture;  // Such as "sm_90".
  Storage cubin;
};

struct Options {
  std::vector<StoredKernel> trusted;  // Used instead of compiling, where they match.
  // Whether each may round f32 operands to TF32.
  bool tf32_matmuls = false;
  bool tf32_convolutions = false;
  // Whether a schedule that calls libraries may become a graph too. See CaptureGraph.
  bool capture = false;
};

// A backend on the GPU with this number, in the primary context that it shares with any other user
// of CUDA in the process.
std::unique_ptr<Backend> MakeBackend(int device, const Options& options = {});

// The GPU of this thread's current context, or else 0. It starts nothing.
int CurrentDevice();

// What a session would find. A problem is empty, or gives a cause and its remedy.
struct Survey {
  struct Gpu {
    std::string name;
    std::string architecture;
    size_t bytes = 0;
    std::string problem;
  };
  struct Component {
    std::string name;
    std::string version;
    std::string path;
    std::string problem;
    bool is_optional = false;
  };

  std::vector<Gpu> gpus;
  std::vector<Component> components;
};

// It starts no context, and never throws kDevice.
Survey SurveyMachine();

// That of each GPU, such as "sm_90".
std::vector<std::string> Architectures();

// The kernels that the schedules need on an architecture such as "sm_90", once they have their
// epilogues. It needs only NVRTC.
std::vector<StoredKernel> Precompile(std::span<const schedule::Schedule> schedules,
                                     const std::string& architecture);

struct Transfer {
  Storage source;
  const void* target;  // On the device, with no work queued that uses it.
};

// Several threads read, check and decode the sources into a ring of pinned buffers, from which the
// device copies them. It returns when all have arrived.
void Upload(int device, std::span<const Transfer> transfers);

// Has the libraries looked for first among the wheels that pip installed into this folder.
void SearchForLibrariesIn(const std::string& site_packages);

}  // namespace gconv::cuda
