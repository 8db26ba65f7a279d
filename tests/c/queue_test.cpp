#include "tests/c/fixture.hpp"

namespace convene::test {
namespace {

using CQueue = Owner<convene_queue, convene_queue_close>;
using CQueues = InTempDir;

std::string bytes_of(convene_item* item) {
  convene_item_view view{};
  EXPECT_OK(convene_item_read(item, &view));
  return {static_cast<const char*>(view.data), view.length};
}

TEST_F(CQueues, EachCallAndFieldReachesTheLibrary) {
  convene_options options = CONVENE_OPTIONS_INIT;
  options.capacity = 4;
  options.attempts = 2;
  CQueue queue;
  CQueue same;
  ASSERT_OK(convene_queue_create("q", &options, queue.out()));
  ASSERT_OK(convene_queue_open("q", nullptr, same.out()));
  options.attempts = 3;
  EXPECT_CODE(WRONG_KIND, "2 attempts", convene_queue_open_or_create("q", &options, same.out()));

  convene_item* item = nullptr;
  EXPECT_CODE(TIMED_OUT, "timed out", convene_queue_take(queue, nullptr, &briefly, &item));
  EXPECT_CODE(INVALID_ARGUMENT, "null", convene_queue_put(queue, nullptr, 1, nullptr));
  EXPECT_CODE(LIMIT_REACHED, "capacity", convene_queue_put(queue, "large", 5, nullptr));
  ASSERT_OK(convene_queue_put(queue, "a\0b", 3, nullptr));
  ASSERT_OK(convene_queue_put(queue, nullptr, 0, &only_try));
  EXPECT_CODE(TIMED_OUT, "2 waiting", convene_queue_put(queue, "c", 1, &briefly));
  ASSERT_OK(convene_queue_close_write(queue));
  EXPECT_CODE(CLOSED, "closed", convene_queue_put(queue, "c", 1, nullptr));

  die_holding([] { return Queue::open("q").take(); });
  ASSERT_OK(convene_queue_take(queue, "me", nullptr, &item));
  convene_item_view view{};
  ASSERT_OK(convene_item_read(item, &view));
  EXPECT_THAT(view, FieldsAre(_, 3U, 1U, 2));
  EXPECT_EQ(bytes_of(item), std::string("a\0b", 3));

  CStatus status;
  ASSERT_OK(convene_object_status(queue, status.out()));
  convene_queue_status more{};
  ASSERT_OK(convene_status_queue(status, &more));
  EXPECT_THAT(more, FieldsAre(0, 4, 2, 1, _, 1U));
  std::uint64_t id = 0;
  const char* text = nullptr;
  ASSERT_OK(convene_holder_item(&status->holders[0], &id, &text));
  EXPECT_EQ(std::pair(id, std::string(text)), std::pair(1UL, std::string("a\uFFFDb")));

  ASSERT_OK(convene_item_retry(item));
  ASSERT_OK(convene_queue_take(queue, nullptr, nullptr, &item));
  ASSERT_OK(convene_item_done(item));
  EXPECT_CODE(TIMED_OUT, "1 waiting", convene_queue_wait(queue, &briefly));
  ASSERT_OK(convene_queue_take(queue, nullptr, nullptr, &item));
  ASSERT_OK(convene_item_fail(item, "empty"));
  EXPECT_CODE(CLOSED, "every item has ended", convene_queue_take(queue, nullptr, nullptr, &item));
  EXPECT_EQ(item, nullptr);
  EXPECT_CODE(TASK_FAILED, "item 2 failed: empty", convene_queue_wait(queue, nullptr));
  ASSERT_OK(convene_failure_item(&convene_error_last()->failures.items[0], &id, &text));
  EXPECT_EQ(id, 2U);
}

TEST_F(CQueues, APollerPutsTakesAndWaits) {
  CQueue queue;
  CPoller poller;
  ASSERT_OK(convene_queue_create("q", nullptr, queue.out()));
  ASSERT_OK(convene_poller_create(poller.out()));
  std::vector<std::string> seen;
  const auto note = [](void* context, const convene_result* result) {
    auto& all = *static_cast<std::vector<std::string>*>(context);
    all.push_back(result->item != nullptr ? bytes_of(result->item) : convene_error_name(result->code));
    if (result->item != nullptr) convene_item_done(result->item);
  };
  const auto run_until = [&](std::size_t results) {
    return eventually(
        [&] { return convene_poller_dispatch(poller, nullptr) != 0 || seen.size() == results; });
  };
  ASSERT_OK(convene_poller_put(poller, queue, "a", 1, nullptr, note, &seen, nullptr));
  ASSERT_TRUE(run_until(1));
  ASSERT_OK(convene_queue_close_write(queue));
  ASSERT_OK(convene_poller_wait_queue(poller, queue, nullptr, note, &seen, nullptr));
  for (int take = 0; take < 2; ++take)
    ASSERT_OK(convene_poller_take(poller, queue, nullptr, nullptr, note, &seen, nullptr));
  ASSERT_TRUE(run_until(4));
  EXPECT_THAT(seen, UnorderedElementsAre("ok", "a", "closed", "ok"));
}

}  // namespace
}  // namespace convene::test
