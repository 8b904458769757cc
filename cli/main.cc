// The command line's grammar and exit codes. This is the only file that includes CLI11.

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <strings.h>

#include "cli/progress.h"
#include "cli/repro.h"
#include "cli/run.h"
#include "cli/signals.h"
#include "cli/view.h"
#include "gconv/gconv.h"

namespace gconv::cli {
namespace {

constexpr int kFoundDifference = 1;
constexpr int kInternalError = 70;

struct Arguments {
  std::string model;
  std::string second;  // The second file of a command that takes two.
  std::optional<std::string> method;
  SaveOptions save;
  std::optional<std::string> base;
  RunOptions run;
  PruneOptions prune;
  ReproArguments repro;
  ViewArguments view;
  std::string target = "cpu";
  bool json = false;
  bool dot = false;
  std::vector<std::string> architectures;
  int exit_code = 0;

  Module Load() const { return method ? Module::Load(model).Method(*method) : Module::Load(model); }

  ReportFormat format() const { return json ? ReportFormat::kJson : ReportFormat::kText; }

  void Print(const Report& report, int failure) {
    std::fputs(report.text.c_str(), stdout);
    exit_code = report.passed ? 0 : failure;
  }
};

std::vector<std::string> Convert(const Arguments& arguments) {
  ProgressLine line("converting");
  SaveOptions options = arguments.save;
  options.base = arguments.base;
  options.progress = line.Callback();
  return arguments.Load().Save(arguments.second, options);
}

void AddMethod(CLI::App& command, std::optional<std::string>& method) {
  command.add_option("--method", method, "Take only this method of the model")->option_text("NAME");
}

void AddConvert(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("convert", "Convert a model to another format");
  command.footer("Example: gconv convert model.onnx model.gmod");
  command.add_option("SRC", arguments.model, "A model, or its weights, in any format")->required();
  command.add_option("DST", arguments.second, "Ends in .gmod, .onnx, .py or .safetensors")
      ->required();
  AddMethod(command, arguments.method);
  command.add_flag("--compress", arguments.save.compress, "Compress an archive's weights");
  command.add_option("--base", arguments.base, "Store an archive as its difference from this one")
      ->option_text("OLD.gmod");
  command
      .add_option("--opset", arguments.save.opset, "For a PyTorch model as ONNX; the default is 21")
      ->check(CLI::Range(1, 1000))
      ->option_text("N");
  command.add_flag("--allow-loss", arguments.save.allow_loss,
                   "Warn of what DST has no place for, rather than refuse");
  command.callback([&] {
    for (const std::string& loss : Convert(arguments)) {
      std::fprintf(stderr, "gconv: warning: %s\n", loss.c_str());
    }
  });
}

void AddRun(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("run", "Run a model");
  command.footer(
      "X, Y and Z are a .safetensors, .npz or .npy file, or a folder of input_N.pb or output_N.pb\n"
      "files.\n"
      "Example: gconv run model.gmod --inputs x.npz --outputs y.npz");
  RunOptions& options = arguments.run;
  const CLI::Range positive(1, 1'000'000'000);
  command.add_option("MODEL", arguments.model, "A model in any format")->required();
  AddMethod(command, options.method);
  command.add_option("--inputs", options.inputs, "The default is a stored or seeded example")
      ->option_text("X");
  command.add_option("--outputs", options.outputs, "Where to write the outputs")->option_text("Y");
  command.add_option("--expect", options.expect, "Exit with 1 unless the outputs match these")
      ->option_text("Z");
  command.add_option("--device", options.session.device, "Where to run; the default is cpu")
      ->option_text("cpu|cuda[:N]");
  command.add_option("--threads", options.session.threads, "The default is one for each core")
      ->check(positive)
      ->option_text("N");
  command.add_option("--repeat", options.repeat, "Run N more times, and report the median")
      ->check(positive)
      ->option_text("N");
  command.add_option("--trace", options.trace, "Write timings in the Chrome trace format")
      ->option_text("FILE");
  // CLI11 gives a flag without a value the value "true".
  command
      .add_flag("--print-ir", options.print_ir,
                "Print the lowered graph, primitives and schedule to standard error")
      ->delimiter(',')
      ->transform([](const std::string& stage) { return stage == "true" ? "all" : stage; })
      ->check(CLI::IsMember({"all", "lowered", "primitives", "schedule"}))
      ->option_text("[=lowered,primitives,schedule]");
  command.add_flag("--tf32", options.session.tf32,
                   "On a GPU, speed up f32 matmuls and convolutions by rounding to TF32");
  command.add_flag("--trust-kernels", options.session.trust_kernels,
                   "Run the GPU machine code that the archive holds");
  command.add_flag("--json", options.json, "Print the times as JSON");
  command.callback(
      [&] { arguments.exit_code = Run(arguments.model, options) ? 0 : kFoundDifference; });
}

void AddCompile(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("compile", "Add GPU kernels to a model; needs no GPU");
  command.footer("Example: gconv compile model.gmod ready.gmod --arch sm_90");
  command.add_option("SRC", arguments.model, "A model in any format")->required();
  command.add_option("DST", arguments.second, "Ends in .gmod")->required();
  command.add_option("--arch", arguments.architectures, "The GPUs' architectures")
      ->required()
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("sm_NN[,...]");
  command.add_option("--inputs", arguments.run.inputs, "Inputs like those it will be run on")
      ->option_text("X");
  command.callback([&] {
    if (strcasecmp(std::filesystem::path(arguments.second).extension().c_str(), ".gmod") != 0) {
      throw Error(ErrorCode::kInvalidInput, "only a .gmod archive can hold kernels");
    }
    Module module = Module::Load(arguments.model);
    const NamedTensors inputs =
        arguments.run.inputs ? module.LoadInputs(*arguments.run.inputs) : module.SampleInputs();
    for (const std::string& architecture : arguments.architectures) {
      module = module.WithKernels(architecture, inputs);
    }
    module.Save(arguments.second);
  });
}

void AddDevices(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("devices", "Show the GPUs and CUDA's libraries");
  command.footer("Example: gconv devices");
  command.add_flag("--json", arguments.json, "Print JSON");
  command.callback([&] { std::fputs(DescribeDevices(arguments.format()).text.c_str(), stdout); });
}

void AddInspect(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("inspect", "Show what a model holds");
  command.footer("Example: gconv inspect model.gmod");
  command.add_option("MODEL", arguments.model, "A model in any format")->required();
  CLI::Option* json = command.add_flag("--json", arguments.json, "Print JSON");
  command.add_flag("--dot", arguments.dot, "Print the graph, for Graphviz")->excludes(json);
  command.callback([&] {
    const Module module = Module::Load(arguments.model);
    std::fputs((arguments.dot ? module.Draw() : module.Inspect(arguments.format())).c_str(),
               stdout);
  });
}

void AddView(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("view", "Explore a model's graph in a browser");
  command.footer("Example: gconv view model.gmod --for cuda");
  ViewArguments& view = arguments.view;
  command.add_option("MODEL", arguments.model, "A model in any format")->required();
  CLI::Option* target =
      command.add_option("--for", view.target, "Colour what this target does not support")
          ->option_text("cpu|cuda|onnx|python");
  CLI::Option* trace =
      command.add_option("--trace", view.trace, "Colour by the times that run --trace wrote")
          ->option_text("FILE");
  command.add_option("--diff", view.other, "Show this model too, and colour where they differ")
      ->excludes(target, trace)
      ->option_text("OTHER");
  command.add_option("--port", view.port, "The default is any that is free")
      ->check(CLI::Range(1, 65535))
      ->option_text("N");
  command.add_flag("--no-browser", view.no_browser, "Only print the address");
  command.callback([&] { View(arguments.model, arguments.view); });
}

void AddExamine(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("examine", "List what a target does not support");
  command.footer("Example: gconv examine model.gmod --for onnx");
  command.add_option("MODEL", arguments.model, "A model in any format")->required();
  AddMethod(command, arguments.method);
  command.add_option("--for", arguments.target, "The target; the default is cpu")
      ->option_text("cpu|cuda|onnx|python");
  command.add_flag("--json", arguments.json, "Print JSON");
  command.callback([&] {
    arguments.Print(arguments.Load().Examine(arguments.target, arguments.format()),
                    static_cast<int>(ErrorCode::kUnsupported));
  });
}

void AddDiff(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("diff", "Show where two models differ");
  command.footer("Example: gconv diff model.gmod model.py");
  command.add_option("A", arguments.model, "A model in any format")->required();
  command.add_option("B", arguments.second, "Another")->required();
  command.add_flag("--json", arguments.json, "Print JSON");
  command.callback([&] {
    const Module first = Module::Load(arguments.model);
    arguments.Print(first.Diff(Module::Load(arguments.second), arguments.format()),
                    kFoundDifference);
  });
}

void AddVerify(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("verify", "Check every byte of an archive, and rerun its examples");
  command.footer("Example: gconv verify model.gmod");
  command.add_option("ARCHIVE", arguments.model, "A .gmod file")->required();
  command.callback([&] {
    const Verification verification =
        Module::Load(arguments.model).Verify(ProgressLine("verifying").Callback());
    std::printf("The archive is intact.\ncontent id %s\ndigest     %s\n",
                verification.content_id.c_str(), verification.digest.c_str());
    for (const std::string& sentence : verification.examples) {
      std::puts(sentence.c_str());
    }
    arguments.exit_code = verification.passed ? 0 : kFoundDifference;
  });
}

void AddExtract(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("extract", "Write out the files that an archive carries");
  command.footer("Example: gconv extract model.gmod tokenizer");
  command.add_option("ARCHIVE", arguments.model, "A .gmod file")->required();
  command.add_option("FOLDER", arguments.second, "Where to write them")->required();
  command.callback([&] {
    const Module module = Module::Load(arguments.model);
    module.Extract(arguments.second);
    for (const std::string& name : module.Files()) {
      std::puts(name.c_str());
    }
    if (module.Files().empty()) {
      std::fputs("gconv: the model has no stored files\n", stderr);
    }
  });
}

void AddLog(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("log", "List a folder's archives, oldest first");
  command.footer("Example: gconv log .");
  command.add_option("FOLDER", arguments.second, "A folder of archives")->required();
  command.add_flag("--json", arguments.json, "Print JSON");
  command.callback(
      [&] { std::fputs(DescribeHistory(arguments.second, arguments.format()).c_str(), stdout); });
}

void AddPrune(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("prune", "Remove the older steps of each run of differences");
  command.footer("Example: gconv prune . --keep 2 --dry-run");
  command.add_option("FOLDER", arguments.second, "A folder of archives")->required();
  command.add_option("--keep", arguments.prune.keep, "How many of each run's newest archives stay")
      ->required()
      ->option_text("N");
  command.add_flag("--dry-run", arguments.prune.dry_run, "Only say what would be done");
  command.add_flag("--json", arguments.json, "Print JSON");
  command.callback([&] {
    std::fputs(Prune(arguments.second, arguments.prune, arguments.format()).c_str(), stdout);
  });
}

void AddRepro(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("repro", "Write a script that reproduces a model's call");
  command.footer(
      "COMMAND is given each candidate's path: in place of {}, or else as its last argument.\n"
      "Example: gconv repro model.gmod small --minimize 'python {} --check inductor'");
  command.add_option("MODEL", arguments.model, "A model in any format")->required();
  command.add_option("DIR", arguments.repro.folder, "Where to write the script")->required();
  command.add_option("--inputs", arguments.repro.inputs, "The inputs, as for run")
      ->option_text("X");
  command
      .add_option("--minimize", arguments.repro.command,
                  "Shrink the graph while this keeps failing")
      ->option_text("COMMAND");
  command.callback([&] { Repro(arguments.model, arguments.repro); });
}

int Dispatch(int count, const char* const* words) {
  CLI::App app("Save, convert and run compiled models.", "gconv");
  app.set_version_flag("--version", "gconv " GCONV_VERSION);
  app.footer("gconv COMMAND --help lists a command's options, and gives an example.");
  app.require_subcommand(0, 1);
  Arguments arguments;
  for (const auto add : {AddConvert, AddRun, AddInspect, AddView, AddExamine, AddVerify, AddDiff,
                         AddExtract, AddLog, AddPrune, AddCompile, AddDevices, AddRepro}) {
    add(app, arguments);
  }
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorCode::kInvalidInput, std::string(error.what()) + ". See gconv --help.");
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return static_cast<int>(ErrorCode::kInvalidInput);
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw Error(ErrorCode::kBadFile,
                std::string("cannot write the output: ") + std::strerror(errno));
  }
  return arguments.exit_code;
}

}  // namespace
}  // namespace gconv::cli

int main(int count, char** words) {
  gconv::cli::InstallSignalHandlers();
  try {
    return gconv::cli::Dispatch(count, words);
  } catch (const gconv::Error& error) {
    std::fprintf(stderr, "gconv: %s\n", error.what());
    return static_cast<int>(error.code());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gconv: internal error, which is a bug in gconv: %s\n", error.what());
    return gconv::cli::kInternalError;
  }
}
