// fuzz --target=NAME [LIBFUZZER-FLAG...] CORPUS-DIRECTORY | INPUT-FILE

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>

#include "base/log.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {
namespace {

const Target* chosen = nullptr;

void Prepare(std::span<char*> arguments) {
  for (const Target* target : kTargets) {
    if (arguments.size() > 2 && arguments[1] == Text("--target=", target->name)) chosen = target;
  }
  if (chosen == nullptr) {
    std::cerr << "expected --target=NAME and a corpus, where NAME is one of:\n";
    for (const Target* target : kTargets) std::cerr << "  " << target->name << "\n";
    std::_Exit(EXIT_FAILURE);
  }
  SetLogLevel(LogLevel::kOff);
  const std::filesystem::path corpus = arguments.back();
  if (!std::filesystem::is_directory(corpus)) return;
  int number = 0;
  for (const std::string& seed : chosen->seeds()) {
    std::ofstream(corpus / Text("seed-", ++number), std::ios::binary) << seed;
  }
}

}  // namespace
}  // namespace quorate::fuzzing

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  quorate::fuzzing::Prepare({*arguments, static_cast<size_t>(*count)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  quorate::fuzzing::chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
