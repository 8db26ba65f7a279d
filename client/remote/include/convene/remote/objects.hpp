#pragma once

#include <convene/error.hpp>
#include <convene/remote/options.hpp>
#include <convene/status.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace convene::remote {

class Session;

/// What the handles of all kinds share. They are movable and thread-safe, and those with the same options
/// share a connection. A handle is only a name: it does not keep its object alive, and after a `remove` its
/// calls are `not_found`, or reach the next object of that name.
class CONVENE_API Handle {
 public:
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Status status() const;

 protected:
  Handle(std::shared_ptr<Session> session, std::string name)
      : session_(std::move(session)), name_(std::move(name)) {}
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;
  ~Handle() = default;

  /// Throws if the handle was moved from, or this is a forked child.
  [[nodiscard]] Session& session() const;

 private:
  std::shared_ptr<Session> session_;
  std::string name_;
};

/// Ends an object of any kind at once. Its blocked waiters get `removed`, and its leases are lost.
CONVENE_API void remove(std::string_view name, const Options& options = {});

/// Looks at an object of any kind. Looking does not prolong its life.
CONVENE_API Status status(std::string_view name, const Options& options = {});

/// The status of every living object, sorted by name.
CONVENE_API std::vector<Status> list(const Options& options = {});

}  // namespace convene::remote
