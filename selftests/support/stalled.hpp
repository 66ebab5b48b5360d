// SPDX-License-Identifier: GPL-2.0
// A page whose first use waits until the test lets it go on.
#pragma once

#include <string_view>

#include "core/sys.hpp"

namespace support {

class StalledPage {
 public:
  StalledPage();
  [[nodiscard]] char* address() const { return address_; }
  // Returns once another thread is waiting for the page.
  void await_fault() const;
  // The page then begins with `contents`.
  void release(std::string_view contents = {}) const;

 private:
  perfrecord::core::Fd faults_;
  char* address_;
};

char* map_pages(size_t pages);

}  // namespace support
