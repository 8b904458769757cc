#include "files/access.h"

#include <string>

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

namespace gconv {
namespace {

void CopyAccessList(const std::filesystem::path& original, const Descriptor& file) {
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(original.c_str(), kName, list.data(), list.size());
  if (size > 0) {
    fsetxattr(file.get(), kName, list.data(), size, 0);
  } else {
    fremovexattr(file.get(), kName);  // One that the folder gave it.
  }
}

}  // namespace

void CopyAccess(const std::filesystem::path& original, const Descriptor& file) {
  struct stat status = {};
  if (stat(original.c_str(), &status) != 0) {
    return;
  }
  mode_t mode = status.st_mode & (S_ISDIR(status.st_mode) ? ALLPERMS : ACCESSPERMS);
  // Only root may give a file to another user.
  if (fchown(file.get(), status.st_uid, status.st_gid) != 0 &&
      fchown(file.get(), static_cast<uid_t>(-1), status.st_gid) != 0) {
    mode &= S_IRWXU | S_IRWXO | (mode & S_IRWXO) << 3;
  }
  CopyAccessList(original, file);
  fchmod(file.get(), mode);
}

void LimitAccess(const std::filesystem::path& original, const Descriptor& file) {
  struct stat limit = {};
  struct stat status = {};
  if (stat(original.c_str(), &limit) == 0 && fstat(file.get(), &status) == 0) {
    fchmod(file.get(), status.st_mode & (limit.st_mode | S_IRWXU) & ACCESSPERMS);
  }
}

}  // namespace gconv
