#include "shm/segment/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <boost/crc.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <cerrno>

namespace convene::shm {
namespace {

namespace ipc = boost::interprocess;

u32 checksum_of(Identity identity) {
  identity.checksum = 0;
  boost::crc_32_type crc;
  crc.process_bytes(&identity, sizeof identity);
  return crc.checksum();
}

[[noreturn]] void throw_damaged(const std::string& path, std::string_view symptom) {
  throw_error(
      Errc::corrupt, path,
      "the segment is damaged (" + std::string(symptom) + "); delete the file and create the object again");
}

// Reads before anything is mapped, since touching a hole or the end of a short file can raise SIGBUS.
Identity read_identity(File& file) {
  const std::string& path = file.path();
  Header header{};
  const ssize_t got = pread(file.descriptor(), static_cast<void*>(&header), sizeof header, 0);
  if (got < 0) throw_errno(path, "read it");
  const Identity identity = header.identity;
  if (got < std::ssize(segment_magic) || identity.magic != segment_magic) {
    throw_error(Errc::corrupt, path,
                std::string(got == 0 ? "it is empty, so" : "it is") +
                    " not a convene object; move the file away or use another name");
  }
  if (got != sizeof header) throw_damaged(path, "it is cut short");
  if (identity.format != format_version) {
    throw_error(Errc::incompatible, path,
                "it has format " + std::to_string(identity.format) + " and this program knows format " +
                    std::to_string(format_version) + "; upgrade convene");
  }
  if (identity.abi != this_abi) {
    throw_error(
        Errc::incompatible, path,
        "it was made with another ABI (C library or word size); build all its users for the same one");
  }
  if (identity.checksum != checksum_of(identity)) throw_damaged(path, "its header has a wrong checksum");
  if (identity.kind < Kind::wait_group || identity.kind > Kind::shared) {
    throw_error(Errc::incompatible, path, "it is of a kind that this program does not know; upgrade convene");
  }

  const Offsets offsets(identity);
  const u32 capacity = header.capacity;
  const auto reserved = [&] {
    return static_cast<std::size_t>(file.status().st_blocks) * 512 >= offsets.end_of(capacity);
  };
  if (static_cast<std::size_t>(file.status().st_size) < offsets.end_of(max_slots)) {
    throw_damaged(path, "it is cut short");
  }
  if (!reserved()) file.refresh();  // It may have grown since it was opened.
  if (capacity == 0 || capacity > max_slots || !reserved() || offsets.value % 64 != 0) {
    throw_damaged(path, "its sizes do not fit the file");
  }
  return identity;
}

void write_at(const File& file, std::string_view path, const void* bytes, std::size_t size,
              std::size_t offset) {
  if (pwrite(file.descriptor(), bytes, size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size)) {
    throw_errno(path, "make room for it");
  }
}

}  // namespace

struct Segment::Mapping {
  int descriptor;
  ipc::mapped_region region{};

  // What Boost.Interprocess asks of something to map.
  [[nodiscard]] ipc::mapping_handle_t get_mapping_handle() const { return {descriptor, false}; }
};

File Segment::build(const Directory& directory, std::string_view path, const Blueprint& blueprint, u64 life) {
  const Offsets offsets(blueprint.identity);
  const u32 capacity = offsets.fill_page(1);
  Header header{};
  header.identity = blueprint.identity;
  if (header.identity.id == 0) header.identity.id = random_number();
  header.identity.checksum = checksum_of(header.identity);
  header.life = life;
  header.capacity = capacity;
  header.word.replace_value(0, blueprint.word);

  File file = directory.new_file();
  const auto used = static_cast<off_t>(offsets.end_of(capacity));
  // Writing the header reserves the first page.
  if (ftruncate(file.descriptor(), static_cast<off_t>(offsets.end_of(max_slots))) != 0 ||
      (used > 4096 && TEMP_FAILURE_RETRY(fallocate(file.descriptor(), 0, 0, used)) != 0)) {
    throw_errno(path, "make room for it");
  }
  write_at(file, path, &header, sizeof header, 0);
  if (blueprint.value != nullptr)
    write_at(file, path, blueprint.value, header.identity.value_size, offsets.value);
  return file;
}

Segment::Segment(File& file, bool writable)
    : identity_(read_identity(file)),
      offsets_(identity_),
      inode_(Inode::of(file.status())),
      path_(file.path()),
      name_(path_.substr(path_.rfind('/') + 1)),
      mapping_(new Mapping{file.descriptor()}) {
  try {
    mapping_->region = ipc::mapped_region(*mapping_, writable ? ipc::read_write : ipc::read_only, 0,
                                          offsets_.end_of(max_slots));
  } catch (const ipc::interprocess_exception& error) {
    errno = error.get_native_error();
    throw_errno(path_, "map it");
  }
  base_ = static_cast<std::byte*>(mapping_->region.get_address());
}

Segment::~Segment() = default;

void Segment::unmap() { mapping_.reset(); }

bool Segment::grow(u32 wanted) const {
  wanted = offsets_.fill_page(std::min(wanted, max_slots));
  u32 had = capacity();
  if (had >= wanted) return true;
  // Unlike a plain touch, this reports a full tmpfs as an error; unlike fallocate, it needs no descriptor.
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t start = offsets_.end_of(had) / page * page;
  if (TEMP_FAILURE_RETRY(madvise(base_ + start, offsets_.end_of(wanted) - start, MADV_POPULATE_WRITE)) != 0) {
    if (errno != EFAULT) throw_errno(path_, "grow it");
    return false;
  }
  for (had = header().capacity; had < wanted && !header().capacity.compare_exchange_weak(had, wanted);) {
  }
  return true;
}

File Segment::reopen(int flags) const {
  try {
    File file = File::open(path_, flags);
    if (file && Inode::of(file.status()) == inode_) return file;
  } catch (const Error&) {
    if (is_at(path_, inode_)) throw;
  }
  return {};
}

void Segment::throw_corrupt(std::string_view symptom) const { throw_damaged(path_, symptom); }

}  // namespace convene::shm
