#include "client/local/opening.hpp"

#include <algorithm>
#include <thread>

#include "client/local/users.hpp"
#include "shm/kinds/table.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::detail {
namespace {

using namespace std::chrono_literals;
using shm::Directory;
using Intent = shm::Opener::Intent;
using Opened = std::shared_ptr<shm::Object>;

std::string name_some_users(std::string_view name, const Options& options) {
  constexpr std::size_t most = 3;
  std::string text;
  for (std::size_t count = 0; const User& user : users_of(name, options.directory, most + 1))
    text += ++count > most ? " and others" : (count > 1 ? ", " : "") + user.description;
  return text;
}

Opened create(std::string_view name, const shm::Blueprint& blueprint, const Options& options) {
  const Directory directory = Directory::make(options.directory);
  try {
    if (Opened made = shm::try_create(directory, name, blueprint, options.linger.value_or(0ns),
                                      shm::Patience::full, {Intent::create}))
      return made;
  } catch (const Error& error) {
    if (error.errc() != Errc::corrupt && error.errc() != Errc::incompatible) throw;
    throw Error(Errc::already_exists, error.what());
  }
  shm::throw_already_exists(directory, name, name_some_users(name, options));
}

// Polls, since a user has only 128 inotify instances, and the directory may not exist yet either.
Opened await(std::string_view name, const Options& options) {
  const Deadline deadline = deadline_after(options.appear_timeout);
  for (Clock::duration pause = 100us;; pause = std::min<Clock::duration>(2 * pause, 20ms)) {
    const Directory directory = Directory::find(options.directory);
    if (Opened found = shm::try_open(directory, name, shm::Object::Role::user, {Intent::open})) return found;
    const Deadline now = Clock::now();
    if (now >= deadline) shm::throw_not_found(directory, name);
    std::this_thread::sleep_for(std::min(pause, deadline - now));
  }
}

Opened open_or_create(std::string_view name, const shm::Blueprint& blueprint, const Options& options) {
  const Directory directory = Directory::make(options.directory);
  const auto linger = options.linger.value_or(shm::info_of(blueprint.identity.kind).opened_linger);
  // Goes round again only if others have both made and ended the object meanwhile.
  for (;;) {
    if (Opened found = shm::try_open(directory, name, shm::Object::Role::user, {Intent::open_or_create}))
      return found;
    if (Opened made = shm::try_create(directory, name, blueprint, linger)) return made;
  }
}

}  // namespace

Opened open_object(Opening how, std::string_view name, shm::Blueprint blueprint, const Options& options) {
  if (options.limit && blueprint.identity.kind != Kind::wait_group) {
    shm::throw_error(Errc::invalid_argument, name, "only a WaitGroup has a limit; leave that option out");
  }
  blueprint.replace_within = options.replace_within.value_or(0ns);
  shm::check_replace_within(name, blueprint.identity.kind, blueprint.replace_within);
  if ((options.capacity || options.attempts) && blueprint.identity.kind != Kind::queue) {
    shm::throw_error(Errc::invalid_argument, name,
                     "only a Queue has a capacity and attempts; leave those options out");
  }
  if (how == Opening::create && name.empty()) return create(shm::unique_name(), blueprint, options);
  shm::check_name(name);
  if (how == Opening::create) return create(name, blueprint, options);
  Opened object = how == Opening::open ? await(name, options) : open_or_create(name, blueprint, options);
  shm::check_shape(name, object->shape(), shm::shape_of(blueprint));
  return object;
}

}  // namespace convene::detail
