// The calls that belong to no one kind.

#include <cstring>

#include "client/c/arguments.hpp"

using namespace convene;
using namespace convene::c;

namespace {

convene_status* own_status(const Status& status) {
  return own([&](Storage& storage) { return convert(status, storage); });
}

convene_listing* own_listing(const Options& options) {
  std::vector<UnusableFile> unusable;
  const std::vector<Status> objects = list(options, &unusable);
  return own([&](Storage& storage) {
    const auto convert_file = [&](const UnusableFile& file) {
      return convene_unusable_file{.name = storage.keep(file.name),
                                   .message = storage.keep(file.message),
                                   .code = static_cast<int>(file.error)};
    };
    return convene_listing{
        .objects = storage.keep(objects, [&](const Status& status) { return convert(status, storage); }),
        .objects_length = objects.size(),
        .unusable = storage.keep(unusable, convert_file),
        .unusable_length = unusable.size()};
  });
}

}  // namespace

int convene_stop_create(convene_stop** stop) {
  return hand_out(stop, [] { return Stop{}; });
}

int convene_stop_request(convene_stop* stop) {
  return guarded([&] { value_of(stop).source.request_stop(); });
}

int convene_stop_close(convene_stop* stop) { return close_handle(stop); }

int convene_object_name(const void* object, const char** name) {
  return read_into(name, [&] { return object_behind(object).name().c_str(); });
}

int convene_object_status(const void* object, convene_status** status) {
  return read_into(status, [&] { return own_status(object_behind(object).status()); });
}

int convene_status_of(const char* name, const convene_options* options, convene_status** status) {
  return read_into(status, [&] { return own_status(convene::status(text(name), read_options(options))); });
}

void convene_status_free(convene_status* status) { free_owned(status); }

int convene_list(const convene_options* options, convene_listing** listing) {
  return read_into(listing, [&] { return own_listing(read_options(options)); });
}

void convene_listing_free(convene_listing* listing) { free_owned(listing); }

int convene_remove(const char* name, const convene_options* options) {
  return guarded([&] { convene::remove(text(name), read_options(options)); });
}

int convene_collect_garbage(const convene_options* options, size_t* deleted) {
  return guarded([&] { give(deleted, collect_garbage(read_options(options))); });
}

// The names are literals, and so end in a null character.
const char* convene_kind_name(int kind) { return to_string(static_cast<Kind>(kind)).data(); }

int convene_printable(const char* text, char** escaped) {
  return read_into(escaped, [&] {
    char* const copy = strdup(printable(c::text(text)).c_str());
    if (copy == nullptr) throw std::bad_alloc();
    return copy;
  });
}
