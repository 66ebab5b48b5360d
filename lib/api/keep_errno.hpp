// SPDX-License-Identifier: MIT
// For the calls that promise to leave errno alone.
#pragma once

#include <cerrno>

namespace perfrecord::api {

class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace perfrecord::api
