// SPDX-License-Identifier: GPL-2.0
// Finds the function that a sample was taken in.
#pragma once

#include <map>
#include <set>

#include "common/elf.hpp"
#include "common/tasks.hpp"

namespace tools {

class Symbolizer {
 public:
  // A program, a library or the kernel. Its symbols are read when a sample first needs them.
  struct Object {
    std::string path;
    std::string build_id;
    bool loaded = false;
    std::vector<GElf_Phdr> segments;
    std::vector<Symbol> symbols;  // by address
  };

  // Valid as long as the Symbolizer. Either may be null.
  struct Function {
    const Object* object = nullptr;
    const Symbol* symbol = nullptr;
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the default
    auto operator<=>(const Function&) const = default;
    [[nodiscard]] std::string name() const;
    [[nodiscard]] std::string file() const;
  };

  explicit Symbolizer(const Reader& reader) : reader_(reader) {}

  // Follows mappings and processes. Records must come in time order.
  void observe(core::Record record);
  Function function_of(const Entry& sample);
  [[nodiscard]] const Words& warnings() const { return warnings_; }

 private:
  struct Mapping {
    uint64_t end;
    uint64_t offset;
    Object* object;
  };
  struct Process {
    std::map<uint64_t, Mapping> mappings;  // by start
    std::set<uint32_t> threads;
  };

  void add_mapping(core::Record record);
  std::string recorded_build_id(const Object& object);
  void load_file(Object& object);
  void load_kernel();

  const Reader& reader_;
  std::optional<std::map<std::string, std::string>> build_ids_;
  std::map<std::pair<std::string, std::string>, Object> objects_;  // by path and build id
  std::unordered_map<uint32_t, Process> processes_;
  Object kernel_;
  Symbol kernel_anchor_{};  // where one symbol was, since the kernel moves at each boot
  Words warnings_;
};

}  // namespace tools
