// SPDX-License-Identifier: GPL-2.0
#include "common/symbols.hpp"

#include <cxxabi.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "core/text.hpp"

namespace tools {
namespace {

constexpr std::string_view kKernel = "[kernel.kallsyms]";

void sort_by_address(std::vector<Symbol>& symbols) {
  std::stable_sort(symbols.begin(), symbols.end(),
                   [](const Symbol& a, const Symbol& b) { return a.address < b.address; });
  const auto same = [](const Symbol& a, const Symbol& b) { return a.address == b.address; };
  symbols.erase(std::unique(symbols.begin(), symbols.end(), same), symbols.end());
}

const Symbol* symbol_at(const std::vector<Symbol>& symbols, uint64_t address) {
  const auto after = std::partition_point(symbols.begin(), symbols.end(),
                                          [&](const Symbol& s) { return s.address <= address; });
  if (after == symbols.begin()) return nullptr;
  const Symbol& symbol = *std::prev(after);
  return address - symbol.address < symbol.size ? &symbol : nullptr;
}

// The layout of /usr/lib/debug and of perf's cache.
std::string by_build_id(const std::string& root, std::string_view id, const char* suffix) {
  if (id.empty()) return {};
  return root + "/.build-id/" + core::hex(id).insert(2, "/") + suffix;
}

}  // namespace

std::string Symbolizer::Function::name() const {
  if (!symbol) return "[unknown]";
  if (!symbol->name.starts_with("_Z")) return symbol->name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(symbol->name.c_str(), nullptr, nullptr, nullptr), free);
  return plain ? plain.get() : symbol->name;
}

std::string Symbolizer::Function::file() const {
  return object ? object->path.substr(object->path.rfind('/') + 1) : "[unknown]";
}

void Symbolizer::observe(core::Record record) {
  const perf_event_header header = record.header();
  if (header.type == PERF_RECORD_MMAP || header.type == PERF_RECORD_MMAP2) {
    add_mapping(record);
  } else if (header.type == PERF_RECORD_COMM) {
    const auto task = load<Task>(record.body());
    if (header.misc & PERF_RECORD_MISC_COMM_EXEC) processes_.erase(task.pid);
    processes_[task.pid].threads.insert(task.tid);
  } else if (header.type == PERF_RECORD_FORK) {
    const auto change = load<TaskChange>(record.body());
    // perf sets the flag on the forks that it makes up for tasks that were already there.
    if (change.pid != change.parent_pid && !(header.misc & PERF_RECORD_MISC_FORK_EXEC)) {
      Process child{processes_[change.parent_pid].mappings, {}};
      processes_[change.pid] = std::move(child);
    }
    processes_[change.pid].threads.insert(change.tid);
  } else if (header.type == PERF_RECORD_EXIT) {
    const auto change = load<TaskChange>(record.body());
    auto& threads = processes_[change.pid].threads;
    if (threads.erase(change.tid) && threads.empty()) processes_.erase(change.pid);
  }
}

void Symbolizer::add_mapping(core::Record record) {
  struct Start {
    Task task;
    uint64_t address, size, offset;
  };
  constexpr size_t kMmap2Extra = 32, kBuildIdRoom = 20;
  const perf_event_header header = record.header();
  const std::string_view body = record.body();
  const bool second = header.type == PERF_RECORD_MMAP2;
  const size_t name_at = sizeof(Start) + (second ? kMmap2Extra : 0);
  if (body.size() < name_at) return;
  const auto start = load<Start>(body);
  const std::string path(load_text(body, name_at));
  if (path.starts_with(kKernel)) kernel_anchor_ = {start.offset, 0, path.substr(kKernel.size())};
  const uint64_t end = start.address + start.size;
  if (start.task.pid == UINT32_MAX || end <= start.address) return;

  std::string id;
  if (second && header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
    const size_t size = load<uint8_t>(body, sizeof(Start));
    id = body.substr(sizeof(Start) + 4, std::min(size, kBuildIdRoom));
  }
  Object& object = objects_[{path, id}];
  object.path = path;
  object.build_id = id;

  // The new mapping replaces whatever it overlaps.
  auto& mappings = processes_[start.task.pid].mappings;
  for (const uint64_t cut : {start.address, end}) {
    auto before = mappings.lower_bound(cut);
    if (before == mappings.begin() || (--before)->second.end <= cut) continue;
    Mapping& left = before->second;
    mappings[cut] = {left.end, left.offset + (cut - before->first), left.object};
    left.end = cut;
  }
  mappings.erase(mappings.lower_bound(start.address), mappings.lower_bound(end));
  mappings[start.address] = {end, start.offset, &object};
}

std::string Symbolizer::recorded_build_id(const Object& object) {
  if (!object.build_id.empty()) return object.build_id;
  if (!build_ids_) build_ids_ = reader_.build_ids();
  const auto found = build_ids_->find(object.path);
  return found == build_ids_->end() ? "" : found->second;
}

void Symbolizer::load_file(Object& object) {
  object.loaded = true;
  const std::string wanted = recorded_build_id(object);
  const bool is_file = object.path.starts_with('/') && !object.path.starts_with("//");
  const auto fits = [&](const ElfFile& file) {
    // Old versions of perf pad a short id with zeros.
    const std::string id = file.build_id();
    return file && (wanted.empty() || (!id.empty() && wanted.starts_with(id)));
  };
  ElfFile file(is_file ? object.path : "");
  if (const char* const home = getenv("HOME"); home && !fits(file)) {
    file = ElfFile(by_build_id(std::string(home) + "/.debug", wanted, is_file ? "/elf" : "/vdso"));
  }
  if (!fits(file)) {
    if (is_file) {
      warnings_.push_back(object.path + " is missing or has changed since the recording, so its " +
                          "functions are unknown");
    }
    return;
  }
  object.segments = file.segments(PT_LOAD);
  file.add_functions(object.symbols);
  ElfFile(by_build_id("/usr/lib/debug", file.build_id(), ".debug")).add_functions(object.symbols);
  sort_by_address(object.symbols);
}

void Symbolizer::load_kernel() {
  kernel_.loaded = true;
  kernel_.path = kKernel;
  utsname running{};
  uname(&running);
  std::ifstream notes_file("/sys/kernel/notes");
  const std::string notes(std::istreambuf_iterator<char>(notes_file), {});
  const std::string wanted = recorded_build_id(kernel_);
  const bool same = wanted.empty()
                        ? load_text(reader_.read_section(format::kOsRelease), 4) == running.release
                        : wanted == build_id_in(notes);

  uint64_t shift = 0;
  std::vector<Symbol>& symbols = kernel_.symbols;
  std::ifstream list(same ? "/proc/kallsyms" : "");
  // Each line is "ADDRESS KIND NAME", and for a module a tab and its name.
  for (std::string line; std::getline(list, line);) {
    char* rest = nullptr;
    const uint64_t address = strtoull(line.c_str(), &rest, 16);
    const std::string_view tail = rest;
    if (!address || tail.size() < 4) continue;
    const std::string_view name = tail.substr(3, tail.find('\t') - 3);
    if (kernel_anchor_.address && name == kernel_anchor_.name) {
      shift = kernel_anchor_.address - address;
    }
    if (strchr("tTwW", tail[1]) && !name.starts_with("__pfx_")) {
      symbols.push_back({address, 0, std::string(name)});
    }
  }
  for (Symbol& symbol : symbols) symbol.address += shift;
  sort_by_address(symbols);
  for (size_t i = 1; i < symbols.size(); ++i) {
    symbols[i - 1].size = symbols[i].address - symbols[i - 1].address;
  }
  if (symbols.empty()) {
    warnings_.push_back(std::string("the kernel's functions are unknown: ") +
                        (same ? "/proc/kallsyms hides them; run as root"
                              : "run this on the kernel that was recorded"));
  }
}

Symbolizer::Function Symbolizer::function_of(const Entry& sample) {
  const uint64_t ip = sample.sample.ip;
  if ((sample.record.header().misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL) {
    if (!kernel_.loaded) load_kernel();
    return {&kernel_, symbol_at(kernel_.symbols, ip)};
  }
  const auto process = processes_.find(sample.sample.pid);
  if (process == processes_.end()) return {};
  auto found = process->second.mappings.upper_bound(ip);
  if (found == process->second.mappings.begin() || (--found)->second.end <= ip) return {};

  Object& object = *found->second.object;
  if (!object.loaded) load_file(object);
  const uint64_t offset = ip - found->first + found->second.offset;
  for (const GElf_Phdr& segment : object.segments) {
    if (offset - segment.p_offset < segment.p_filesz) {
      return {&object, symbol_at(object.symbols, offset - segment.p_offset + segment.p_vaddr)};
    }
  }
  return {&object, nullptr};
}

}  // namespace tools
