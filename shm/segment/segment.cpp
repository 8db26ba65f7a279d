#include "shm/segment/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <boost/crc.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <cerrno>
#include <chrono>
#include <tuple>

#include "shm/base/cancellation.hpp"
#include "shm/base/kinds.hpp"

namespace convene::shm {
namespace {

namespace ipc = boost::interprocess;

u32 checksum_of(Identity identity) {
  identity.checksum = 0;
  identity.format = first_format;  // So that one store extends the format.
  boost::crc_32_type crc;
  crc.process_bytes(&identity, sizeof identity);
  return crc.checksum();
}

// `extend_format` may have inverted it.
bool is_same_checksum(u32 one, u32 other) { return one == other || one == ~other; }

[[noreturn]] void throw_damaged(const std::string& path, std::string_view symptom) {
  throw_error(
      Errc::corrupt, path,
      "the segment is damaged (" + std::string(symptom) + "); delete the file and create the object again");
}

void write_at(const File& file, std::string_view path, const void* bytes, std::size_t size,
              std::size_t offset) {
  if (pwrite(file.descriptor(), bytes, size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size)) {
    throw_errno(path, "make room for it");
  }
}

// The table is mapped as it grows. A process that could never map all of it would fail in the middle of some
// later call, and only in a crowd.
void check_address_space_limit(std::string_view path, std::size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || size <= limit.rlim_cur) return;
  throw_error(Errc::limit_reached, path,
              "an object may grow to " + std::to_string(size) + " bytes, and `ulimit -v` allows " +
                  std::to_string(limit.rlim_cur) + " in all; raise that limit");
}

std::optional<Inode> root_directory() {
  struct stat status {};
  return stat("/", &status) == 0 ? std::optional(Inode::of(status)) : std::nullopt;
}

}  // namespace

void check_file_size_limit(std::string_view path, std::size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return;
  throw_error(Errc::limit_reached, path,
              "an object is a sparse file of " + std::to_string(size) + " bytes, and `ulimit -f` allows " +
                  std::to_string(limit.rlim_cur) + "; raise that limit, or have another process create it");
}

struct Segment::Mapping {
  int descriptor;
  ipc::mapped_region region{};

  // What Boost.Interprocess asks of something to map.
  [[nodiscard]] ipc::mapping_handle_t get_mapping_handle() const { return {descriptor, false}; }
};

// Reads before anything is mapped, since touching a hole or the end of a short file can raise SIGBUS.
Identity Segment::read_identity(File& file) {
  const NoCancellation no_cancellation;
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
  if (identity.format < first_format || identity.format > third_format) {
    throw_error(Errc::incompatible, path,
                "it has format " + std::to_string(identity.format) +
                    " and this program knows formats up to " + std::to_string(third_format) +
                    "; upgrade convene");
  }
  if (identity.abi != this_abi) {
    throw_error(
        Errc::incompatible, path,
        "it was made with another ABI (C library or word size); build all its users for the same one");
  }
  if (!is_same_checksum(identity.checksum, checksum_of(identity)))
    throw_damaged(path, "its header has a wrong checksum");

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

File Segment::build(const Directory& directory, std::string_view path, const Blueprint& blueprint, u64 life) {
  const Offsets offsets(blueprint.identity);
  const u32 capacity = offsets.fill_page(blueprint.slots);
  Header header{};
  header.identity = blueprint.identity;
  if (header.identity.id == 0) header.identity.id = random_number();
  header.identity.checksum = checksum_of(header.identity);
  if (blueprint.size != 0) header.identity.format = std::max(header.identity.format, second_format);
  if (blueprint.replace_within.count() != 0) header.identity.format = third_format;
  header.replace_within = blueprint.replace_within.count();
  header.first_members = digest_of(blueprint.members);
  header.size = static_cast<u32>(blueprint.size);
  header.token_base =
      static_cast<u64>(std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
  header.life = life;
  header.capacity = capacity;
  header.word.replace_value(0, blueprint.word);

  check_file_size_limit(path, offsets.end_of(max_slots));
  const NoCancellation no_cancellation;
  File file = directory.new_file(std::string(path));
  const auto used = static_cast<off_t>(offsets.end_of(capacity));
  // Writing the header reserves the first page.
  if (ftruncate(file.descriptor(), static_cast<off_t>(offsets.end_of(max_slots))) != 0 ||
      (used > 4096 && TEMP_FAILURE_RETRY(fallocate(file.descriptor(), 0, 0, used)) != 0)) {
    throw_errno(path, "make room for it");
  }
  write_at(file, path, &header, sizeof header, 0);
  if (blueprint.value != nullptr)
    write_at(file, path, blueprint.value, header.identity.value_size, offsets.value);
  file.refresh();
  return file;
}

Segment::Segment(File& file, const Identity& identity, bool writable)
    : identity_(identity),
      offsets_(identity_),
      inode_(Inode::of(file.status())),
      path_(file.path()),
      name_(path_.substr(path_.rfind('/') + 1)),
      mapping_(new Mapping{file.descriptor()}) {
  check_address_space_limit(path_, offsets_.end_of(max_slots));
  const u32 slots = offsets_.fill_page(1);
  try {
    mapping_->region =
        ipc::mapped_region(*mapping_, writable ? ipc::read_write : ipc::read_only, 0, offsets_.end_of(slots));
  } catch (const ipc::interprocess_exception& error) {
    errno = error.get_native_error();
    throw_errno(path_, "map it");
  }
  base_ = static_cast<std::byte*>(mapping_->region.get_address());
  first_view_ = {reinterpret_cast<Slot*>(base_ + offsets_.slots), slots};
}

Segment::~Segment() { unmap(); }

std::byte* Segment::start_of(const View& view) const {
  return reinterpret_cast<std::byte*>(view.slots) - offsets_.slots;
}

// At least doubles, so there are few views.
const Segment::View* Segment::widen(u32 slots) const {
  for (const View* widest = view_;;) {
    if (slots <= widest->mapped) return widest;
    const u32 mapped = offsets_.fill_page(std::max({slots, capacity(), 2 * widest->mapped}));
    auto wider = std::make_unique<View>(View{nullptr, mapped, widest});
    // With an old size of 0 this maps the same file again, and needs no descriptor.
    void* start = mremap(base_, 0, offsets_.end_of(mapped), MREMAP_MAYMOVE);
    if (start == MAP_FAILED) throw_errno(path_, "map more of it");
    wider->slots = reinterpret_cast<Slot*>(static_cast<std::byte*>(start) + offsets_.slots);
    if (view_.compare_exchange_strong(widest, wider.get())) return wider.release();
    munmap(start, offsets_.end_of(mapped));
  }
}

void Segment::unmap() {
  for (const View* view = view_.exchange(&first_view_); view != &first_view_;) {
    munmap(start_of(*view), offsets_.end_of(view->mapped));
    delete std::exchange(view, view->narrower);
  }
  mapping_.reset();
  kept_.close();
}

bool Segment::is_intact() const {
  const auto fixed = [](const Identity& of) {
    return std::tie(of.magic, of.abi, of.kind, of.value_size, of.value_alignment, of.id, of.linger_ns);
  };
  Identity& now = header().identity;
  return fixed(now) == fixed(identity_) &&
         is_same_checksum(std::atomic_ref(now.checksum), identity_.checksum);
}

void Segment::check_intact() const {
  if (!is_intact()) throw_corrupt("its header was overwritten");
}

// A program of version 0.2 that has the object open never reads the format again. It does notice a changed
// checksum, but only on a tick, at a timeout or in a status. It then stops using the object.
void Segment::extend_format(u32 format) const {
  raise_to(std::atomic_ref(header().identity.format), format);
  if (format == third_format) std::atomic_ref(header().identity.checksum) = ~checksum_of(identity_);
}

void Segment::check_file() {
  if (!has_name()) nameless_ = true;
  check_not_removed();
  check_intact();
}

bool Segment::grow(u32 wanted) const {
  wanted = offsets_.fill_page(std::min(wanted, max_slots));
  const u32 had = capacity();
  if (had >= wanted) return true;
  // Unlike a plain touch, this reports a full tmpfs as an error; unlike fallocate, it needs no descriptor.
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t start = offsets_.end_of(had) / page * page;
  std::byte* const base = start_of(*widen(wanted));
  if (TEMP_FAILURE_RETRY(madvise(base + start, offsets_.end_of(wanted) - start, MADV_POPULATE_WRITE)) != 0) {
    if (errno != EFAULT) throw_errno(path_, "grow it");
    return false;
  }
  raise_to(header().capacity, wanted);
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

void Segment::keep(File file) {
  root_ = root_directory();
  kept_.keep(std::move(file));
}

bool Segment::has_name() const {
  try {
    if (is_at(path_, inode_)) return true;
    if (!root_ || root_ == root_directory()) return false;
  } catch (const Error& error) {
    if (error.errc() != Errc::permission_denied) throw;
  }
  const File* kept = kept_file();
  return kept == nullptr || kept->current_status().st_nlink > 0;
}

File Segment::open_again(int flags) {
  File file = reopen(flags);
  if (file) return file;
  if (has_name()) {
    throw_error(
        Errc::permission_denied, name_,
        "its path is outside this process's new root; use the object once before the chroot, or mount its "
        "directory at the same path inside");
  }
  nameless_ = true;
  throw_removed();
}

void Segment::look_for_file(std::time_t now) {
  if (root_ && !has_name()) {  // Only a user has a `root_`.
    // A Shared is often locked under a Mutex or a permit, whose work has no rollback. So a busy one goes on
    // for half a second, to let the error come from the outer lock and not from the middle of that work.
    using std::chrono::system_clock;
    const auto head_start_ends = system_clock::from_time_t(now) + std::chrono::milliseconds(500);
    if (kind() == Kind::shared && now == checked_at_ + 1 && system_clock::now() < head_start_ends) return;
    nameless_ = true;
  }
  checked_at_ = now;
}

void Segment::throw_removed() const {
  throw_error(
      Errc::removed, name_,
      header().life == life_ended
          ? "it was removed while in use; create or open it again"
          : "it was removed while in use: something deleted or moved its file, as logind does at a user's "
            "last logout; create or open it again");
}

void Segment::throw_corrupt(std::string_view symptom) const { throw_damaged(path_, symptom); }

}  // namespace convene::shm
