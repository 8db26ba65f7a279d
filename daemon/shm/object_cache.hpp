#pragma once

#include <fcntl.h>

#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "daemon/shm/directory_monitor.hpp"
#include "shm/kinds/table.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::daemon {

/// 0 for none.
inline std::uint64_t id_of(const std::shared_ptr<shm::Object>& object) {
  return object ? object->identity().id : 0;
}

/// The mappings of the objects that were used last. They are visitors, so they keep nothing alive.
class ObjectCache {
 public:
  enum class Use {
    prolonging,  ///< The linger starts again.
    looking,     ///< The linger runs on. Opens the file afresh.
    by_lease,    ///< Skips the check for expiry, which the caller's check of its lease makes needless.
  };

  ObjectCache(shm::Directory directory, const DirectoryMonitor& monitor)
      : directory_(std::move(directory)), monitor_(monitor) {}

  /// The living object of that name, of any kind, or null.
  std::shared_ptr<shm::Object> find(const std::string& name, Use use = Use::prolonging) {
    if (monitor_.is_starting()) extend_leases_once(name);
    if (use == Use::looking) return shm::try_open(directory_, name, shm::Object::Role::visitor);
    if (const auto cached = by_name_.find(name); cached != by_name_.end()) {
      recent_.splice(recent_.begin(), recent_, cached->second);
      if (is_current(**cached->second, use)) return *cached->second;
      forget(name);
    }
    std::shared_ptr<shm::Object> object = shm::try_open(directory_, name, shm::Object::Role::visitor);
    if (!object || (use == Use::prolonging && !shm::touch(*object, probe_))) {
      probe_ = {};
      return nullptr;
    }
    if (recent_.size() == capacity) forget(recent_.back()->name());
    recent_.push_front(object);
    by_name_.emplace(name, recent_.begin());
    return object;
  }

  /// Lets go of the mapping and the descriptor, which would keep a deleted file's memory.
  void forget(const std::string& name) {
    if (const auto cached = by_name_.extract(name)) recent_.erase(cached.mapped());
    probe_ = {};
  }

  /// Gives each lease that a starting daemon finds a full term. It maps the file directly, since the usual
  /// way of opening would end an object that only those overdue leases keep alive.
  void extend_leases_once(const std::string& name) {
    shm::ignoring_errors([&] {  // Whoever looks next reports them.
      shm::File file = shm::File::open(directory_.path_of(name), O_RDONLY);
      if (!file) return;
      const auto reader = shm::map_object(file, shm::Object::Role::reader);
      if (extended_.contains(reader->identity().id) || reader->leases().count == 0) return;
      extended_.insert(reader->identity().id);
      if (shm::File writable = reader->reopen(O_RDWR))
        shm::map_object(writable, shm::Object::Role::visitor)->extend_leases();
    });
  }

 private:
  using Recent = std::list<std::shared_ptr<shm::Object>>;
  static constexpr std::size_t capacity = 4096;  // At up to two mappings each.

  // On any error the caller opens the file afresh, which reports what is wrong with it.
  bool is_current(shm::Object& object, Use use) {
    try {
      if (use != Use::by_lease) return shm::touch(object, probe_);
      object.check_file();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  shm::Directory directory_;
  const DirectoryMonitor& monitor_;
  std::unordered_set<std::uint64_t> extended_;
  shm::File probe_;
  Recent recent_;
  std::unordered_map<std::string, Recent::iterator> by_name_;
};

}  // namespace convene::daemon
