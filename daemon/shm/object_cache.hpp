#pragma once

#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "shm/objects/lifetime.hpp"

namespace convene::daemon {

/// 0 for none.
inline std::uint64_t id_of(const std::shared_ptr<shm::Object>& object) {
  return object ? object->identity().id : 0;
}

/// Call between reading a segment and trusting the result: a truncated file reads as a count of zero.
inline void check_intact(const shm::Object& object) { object.check_intact(); }

/// The mappings of the objects that were used last. They are visitors, so they keep nothing alive.
/// Not thread-safe.
class ObjectCache {
 public:
  enum class Use {
    prolonging,  ///< The linger starts again.
    looking,     ///< The linger runs on. Opens the file afresh.
    by_lease,    ///< Skips the check for expiry, which the caller's check of its lease makes needless.
  };

  explicit ObjectCache(shm::Directory directory) : directory_(std::move(directory)) {}

  /// The living object of that name, of any kind, or null.
  std::shared_ptr<shm::Object> find(const std::string& name, Use use = Use::prolonging) {
    if (use == Use::looking) return shm::try_open(directory_, name, shm::Object::Role::visitor);
    if (const auto cached = by_name_.find(name); cached != by_name_.end()) {
      const std::shared_ptr<shm::Object>& object = *cached->second;
      recent_.splice(recent_.begin(), recent_, cached->second);
      if (is_current(*object, use)) return object;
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

 private:
  using Recent = std::list<std::shared_ptr<shm::Object>>;
  static constexpr std::size_t capacity = 4096;  // At up to two mappings each.

  // Whatever is wrong with a mapping, opening the file afresh tells best.
  bool is_current(shm::Object& object, Use use) {
    try {
      if (use == Use::prolonging) return shm::touch(object, probe_);
      object.check_file();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  shm::Directory directory_;
  shm::File probe_;
  Recent recent_;
  std::unordered_map<std::string, Recent::iterator> by_name_;
};

}  // namespace convene::daemon
