// SPDX-License-Identifier: MIT
#include "api/guard.hpp"

#include <cstdio>
#include <cstdlib>

namespace perfrecord::api {

void Message::set(const char* text) {
  constexpr size_t kBytes = 1024;
  std::call_once(once_, [this] { has_key_ = pthread_key_create(&key_, free) == 0; });
  if (!has_key_) return;
  void* buffer = pthread_getspecific(key_);
  if (!buffer) {
    buffer = malloc(kBytes);
    if (!buffer || pthread_setspecific(key_, buffer)) return free(buffer);
  }
  snprintf(static_cast<char*>(buffer), kBytes, "%s", text);
}

const char* Message::text() const {
  const void* const buffer = has_key_ ? pthread_getspecific(key_) : nullptr;
  return buffer ? static_cast<const char*>(buffer) : "";
}

}  // namespace perfrecord::api
