// SPDX-License-Identifier: GPL-2.0
#include "support/campaign.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/harness.hpp"

namespace support {

uint64_t setting(const char* name, uint64_t otherwise, uint64_t most) {
  const char* const text = getenv(name);
  if (!text || !*text) return otherwise;
  const char* const end = text + strlen(text);
  uint64_t value = 0;
  const auto [stop, error] = std::from_chars(text, end, value);
  if (error == std::errc() && stop == end && value <= most) return value;
  fprintf(stderr, "%s is %s; give a whole number from 0 to %llu, in digits only\n", name,
          harness::show(text).c_str(), static_cast<unsigned long long>(most));
  _exit(1);
}

uint32_t seed_setting() {
  uint32_t random = 0;
  CHECK_EQ(getrandom(&random, sizeof random, GRND_INSECURE), sizeof random);
  return setting("SEED", random);
}

}  // namespace support
