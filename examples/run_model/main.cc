// Runs a model on the inputs in a file, and prints its outputs.

#include <iostream>

#include <gconv/gconv.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: run_model MODEL INPUTS.safetensors\n";
    return 2;
  }
  try {
    const gconv::Module module = gconv::Module::Load(argv[1]);
    gconv::Session session(module);
    for (const gconv::NamedTensor& output : session.Run(module.LoadInputs(argv[2]))) {
      std::cout << gconv::Describe(output) << '\n';
    }
  } catch (const gconv::Error& error) {
    std::cerr << error.what() << '\n';
    return static_cast<int>(error.code());
  }
}
