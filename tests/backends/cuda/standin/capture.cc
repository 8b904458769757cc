// libcuda.so.1: stream capture and graphs.

#include "standin/capture.h"

#include <bit>
#include <map>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "standin/context.h"
#include "standin/setting.h"
#include "standin/violation.h"

namespace gconv::standin {
namespace {

struct Graph {
  std::vector<std::function<void()>> work;
  std::vector<Range> used;  // By copies and libraries. A kernel's accesses are checked as it runs.
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  Graph graph;
  bool valid = true;
};

// Graphs, or their instances. A handle is the address of one.
class Graphs {
 public:
  void* Add(Graph graph) {
    ++Context::Current().counters().graphs;
    const auto added = std::make_shared<Graph>(std::move(graph));
    return graphs_.emplace(added.get(), added).first->second.get();
  }

  std::shared_ptr<Graph> Find(const void* handle) const {
    Require(graphs_.contains(handle), CUDA_ERROR_INVALID_VALUE, "there is no such graph");
    return graphs_.at(handle);
  }

  void Remove(const void* handle) {
    graphs_.erase(Find(handle).get());
    --Context::Primary().counters().graphs;
  }

 private:
  std::map<const void*, std::shared_ptr<Graph>> graphs_;
};

// Never destroyed, since a program may call the driver while it exits.
auto& captures = *new std::map<CUstream, Capture>;
auto& graphs = *new Graphs;
auto& instances = *new Graphs;

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

[[noreturn]] void Invalidate(Capture& capture) {
  capture.valid = false;
  throw Violation{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "it is not allowed during a capture"};
}

void Run(const Graph& graph) {
  for (const Range& bytes : graph.used) {
    Require(Context::Primary().memory().Holds(bytes), CUDA_ERROR_ILLEGAL_ADDRESS,
            "a graph uses {} bytes at {:#x}, which have been freed", bytes.size, bytes.begin);
  }
  for (const auto& work : graph.work) {
    work();
  }
}

}  // namespace

bool IsCapturing(CUstream stream) {
  return captures.contains(stream);
}

void AddToCapture(CUstream stream, std::function<void()> work) {
  Capture& capture = captures.at(stream);
  Require(capture.valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed");
  capture.graph.work.push_back(std::move(work));
  capture.valid = Setting("CUDA_STANDIN_CAN_CAPTURE", 1) != 0;
}

void NoteUse(Range bytes) {
  for (auto& [stream, capture] : captures) {
    if (capture.thread == std::this_thread::get_id()) {
      capture.graph.used.push_back(bytes);
    }
  }
}

void RequireNotCapturing(CUstream stream) {
  if (IsCapturing(stream)) {
    Invalidate(captures.at(stream));
  }
}

// Relaxed mode would allow these calls in gconv's own captures too, but they would be mistakes.
void RequireThreadNotCapturing() {
  RequireNoGlobalCapture();
  for (auto& [stream, capture] : captures) {
    if (capture.thread == std::this_thread::get_id() &&
        capture.mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) {
      Invalidate(capture);
    }
  }
}

void RequireNoGlobalCapture() {
  for (auto& [stream, capture] : captures) {
    if (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture.mode) {
      Invalidate(capture);
    }
  }
}

void RequireNoCapture() {
  if (!captures.empty()) {
    Invalidate(captures.begin()->second);
  }
}

CUgraphNode AddNode(CUgraph graph, std::span<const CUgraphNode> dependencies,
                    std::function<void()> work) {
  auto& nodes = graphs.Find(graph)->work;
  const auto last = [&] { return std::bit_cast<CUgraphNode>(nodes.size()); };
  Require(
      nodes.empty() ? dependencies.empty() : dependencies.size() == 1 && dependencies[0] == last(),
      CUDA_ERROR_NOT_SUPPORTED, "only a chain of nodes is modelled");
  nodes.push_back(std::move(work));
  return last();
}

}  // namespace gconv::standin

namespace standin = gconv::standin;
using standin::Context;
using standin::Enter;
using standin::Require;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return Enter(__func__, [&] {
    Require(mode != CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_NOT_SUPPORTED, "it is not modelled");
    Require(!standin::IsCapturing(stream), CUDA_ERROR_ILLEGAL_STATE, "it is capturing already");
    Context::Current().Enqueue(stream, [] {});  // Refuses the legacy stream, and any unknown one.
    standin::captures.emplace(stream, standin::Capture{mode});
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return Enter(__func__, [&] {
    *graph = nullptr;
    Require(standin::IsCapturing(stream), CUDA_ERROR_ILLEGAL_STATE, "it is not capturing");
    Require(standin::captures.at(stream).thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    standin::Capture capture = std::move(standin::captures.extract(stream).mapped());
    Require(capture.valid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed");
    *graph = static_cast<CUgraph>(standin::graphs.Add(std::move(capture.graph)));
    ++Context::Current().counters().captures;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return Enter(__func__, [&] {
    *status = standin::IsCapturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                           : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Enter(__func__, [&] { std::swap(*mode, standin::thread_mode); });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return Enter(__func__, [&] {
    Require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    *graph = static_cast<CUgraph>(standin::graphs.Add({}));
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Enter(__func__, [&] { standin::graphs.Remove(graph); });
}

CUresult cuGraphInstantiate(CUgraphExec* instance, CUgraph graph, unsigned long long flags) {
  return Enter(__func__, [&] {
    Require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "no flag is modelled");
    *instance = static_cast<CUgraphExec>(standin::instances.Add(*standin::graphs.Find(graph)));
    ++Context::Current().counters().instantiations;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
  return Enter(__func__, [&] { standin::instances.Remove(instance); });
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  return Enter(__func__, [&] {
    standin::RequireNotCapturing(stream);
    Context::Current().Enqueue(stream,
                               [graph = standin::instances.Find(instance)] { Run(*graph); });
    ++Context::Current().counters().graph_launches;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
