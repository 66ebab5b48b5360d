// SPDX-License-Identifier: GPL-2.0
// The subcommands that read. Each returns the exit status, or throws.
#pragma once

#include <string>
#include <vector>

#include "persist/catalog.hpp"

namespace tools::persist {

// All of them if `names` is empty.
int list(const Catalog& catalog, const std::vector<std::string>& names, bool json);
int tail(const Catalog& catalog, const std::string& name, bool follow, bool consume,
         const Words& decoders);
int dump(const Catalog& catalog, const std::string& name, const std::string& output);

}  // namespace tools::persist
