#pragma once

// C's view of statuses and failures.

#include <convene/convene.h>

#include <convene/objects.hpp>
#include <cstring>
#include <forward_list>
#include <memory>
#include <string>
#include <vector>

#include "client/c/errors.hpp"

namespace convene::c {

/// Owns the strings and arrays that a result points to.
class Storage {
 public:
  const char* keep(std::string text) { return texts_.emplace_front(std::move(text)).c_str(); }

  /// The same, with `extra` just before the string, where `extra_of` finds it. That lets a struct gain fields
  /// although C programs index arrays of it.
  template <class Extra>
  const char* keep_with(const std::string& text, const Extra& extra) {
    static_assert(std::is_trivially_copyable_v<Extra>);
    return keep(std::string(reinterpret_cast<const char*>(&extra), sizeof extra) + text) + sizeof extra;
  }
  template <class Extra>
  static Extra extra_of(const char* text) {
    Extra extra{};
    std::memcpy(&extra, &required(text, "the struct's text") - sizeof extra, sizeof extra);
    return extra;
  }

  /// An array of what `convert` makes of each item. One zeroed element follows, which ends a list of strings.
  template <class Item, class Convert>
  auto keep(const std::vector<Item>& items, Convert convert) {
    const auto array = std::make_shared<std::vector<decltype(convert(items[0]))>>(items.size() + 1);
    for (std::size_t index = 0; index < items.size(); ++index) (*array)[index] = convert(items[index]);
    arrays_.push_front(array);
    return array->data();
  }

 private:
  std::forward_list<std::string> texts_;
  std::forward_list<std::shared_ptr<void>> arrays_;
};

/// A result with all that it points to. C gets a pointer to the base.
template <class Result>
struct Owned : Result {
  Storage storage;
};

/// What `fill(storage)` returns, on the heap.
template <class Fill>
auto own(Fill fill) {
  Storage storage;
  const auto result = fill(storage);
  return new Owned<std::remove_const_t<decltype(result)>>{result, std::move(storage)};
}

template <class Result>
void free_owned(Result* result) {
  delete static_cast<Owned<Result>*>(result);
}

const char* const* convert(const std::vector<std::string>& names, Storage& storage);
convene_failures convert(const std::vector<Failure>& failures, std::int64_t count, Storage& storage);
convene_status convert(const Status& status, Storage& storage);

}  // namespace convene::c
