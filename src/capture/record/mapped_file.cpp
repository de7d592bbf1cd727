#include "capture/record/mapped_file.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "base/host.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

constexpr auto kMirroredFileSystems = std::to_array<std::uint32_t>({
    0x00006969,  // NFS
    0x0BD00BD0,  // Lustre
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0x00C36400,  // CephFS
    0x18031977,  // WekaFS
    0xAAD7AAEA,  // PanFS
    0xFF534D42,  // CIFS
    0xFE534D42,  // SMB2
    0x5346414F,  // AFS
    0x01021997,  // 9P
    0x65735546,  // FUSE: object stores, sshfs, virtiofs
    0x2FC12FC1,  // ZFS, which is local but cannot reserve blocks
});

// On Btrfs, rewriting a page takes a new block unless the file, while empty, is marked otherwise.
void rewrite_in_place(const File& file) {
  int flags = 0;
  if (::ioctl(file.descriptor(), FS_IOC_GETFLAGS, &flags) != 0) return;
  flags |= FS_NOCOW_FL;
  ::ioctl(file.descriptor(), FS_IOC_SETFLAGS, &flags);
}

std::byte* map(const File& file, std::size_t size, bool shared) {
  void* data =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
             shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, shared ? file.descriptor() : -1, 0);
  if (data == MAP_FAILED) throw_file_error("map memory for", file.path(), errno);
  return static_cast<std::byte*>(data);
}

}  // namespace

Storage storage_for(const fs::path& folder) {
  bool mirror = environment_flag("STEPSCOPE_MIRROR");
  struct statfs info {};
  if (!environment("STEPSCOPE_MIRROR") && ::statfs(folder.c_str(), &info) == 0) {
    mirror = std::ranges::count(kMirroredFileSystems, static_cast<std::uint32_t>(info.f_type)) > 0;
  }
  return mirror ? Storage::kMirrored : Storage::kDirect;
}

void check_size_limit(const fs::path& path, std::size_t size) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    throw_file_error("create", path, EFBIG);
  }
}

MappedFile::MappedFile(std::size_t size) : data_(map(file_, size, false)), size_(size) {}

MappedFile::MappedFile(const fs::path& path, std::size_t size, Storage storage)
    : size_(size), mirrored_(storage == Storage::kMirrored) {
  check_size_limit(path, size);
  file_ = File::create(path);
  try {
    if (!mirrored_) {
      rewrite_in_place(file_);
      int error = EINTR;
      while (error == EINTR) {
        error = ::posix_fallocate(file_.descriptor(), 0, static_cast<off_t>(size));
      }
      if (error != 0) throw_file_error("reserve space for", path, error);
    }
    data_ = map(file_, size, !mirrored_);
  } catch (...) {
    ::unlink(path.c_str());
    throw;
  }
}

MappedFile::~MappedFile() { ::munmap(data_, size_); }

void MappedFile::mirror(std::size_t offset, std::size_t size) const {
  file_.write_at(offset, data_ + offset, size);
}

void MappedFile::publish() const {
  if (::fdatasync(file_.descriptor()) != 0 && errno != EINVAL) {
    throw_file_error("write", file_.path(), errno);
  }
}

void MappedFile::shrink(std::size_t size) const noexcept {
  try {
    [[maybe_unused]] const int result = ::ftruncate(file_.descriptor(), static_cast<off_t>(size));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the file only stays larger than need be
  }
}

}  // namespace stepscope
