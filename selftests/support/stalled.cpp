// SPDX-License-Identifier: GPL-2.0
#include "support/stalled.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/harness.hpp"
#include "support/system.hpp"

namespace support {

using perfrecord::core::page_size;

char* map_pages(size_t pages) {
  void* const map = mmap(nullptr, pages * page_size(), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(map != MAP_FAILED);
  return static_cast<char*>(map);
}

StalledPage::StalledPage()
    : faults_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC))), address_(map_pages(1)) {
  require_root();
  harness::require(static_cast<bool>(faults_), "this test needs CONFIG_USERFAULTFD");
  uffdio_api api{UFFD_API, 0, 0};
  CHECK_EQ(ioctl(faults_.get(), UFFDIO_API, &api), 0);
  uffdio_register missing{
      {reinterpret_cast<uintptr_t>(address_), page_size()}, UFFDIO_REGISTER_MODE_MISSING, 0};
  CHECK_EQ(ioctl(faults_.get(), UFFDIO_REGISTER, &missing), 0);
}

void StalledPage::await_fault() const {
  uffd_msg fault;
  CHECK_EQ(read(faults_.get(), &fault, sizeof fault), sizeof fault);
}

void StalledPage::release(std::string_view contents) const {
  char* const source = map_pages(1);
  contents.copy(source, page_size());
  uffdio_copy copy{reinterpret_cast<uintptr_t>(address_), reinterpret_cast<uintptr_t>(source),
                   page_size(), 0, 0};
  CHECK_EQ(ioctl(faults_.get(), UFFDIO_COPY, &copy), 0);
}

}  // namespace support
