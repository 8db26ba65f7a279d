package convene

// #include <convene/convene.h>
import "C"

import (
	"time"
	"unsafe"

	"convene/internal/common"
)

// StatusOf looks at an object of any kind. Looking does not prolong its life.
func StatusOf(name string, options ...Option) (Status, error) {
	var status *C.convene_status
	err := callByName(name, options, func(r *request) C.int { return C.convene_status_of(r.name, r.options, &status) })
	if err != nil {
		return Status{}, err
	}
	defer C.convene_status_free(status)
	return statusFromC(*status), nil
}

// List returns the status of every living object, sorted by name, and an error for each file in the directory that
// cannot be used as an object.
func List(options ...Option) (objects []Status, unusable []error, err error) {
	var listing *C.convene_listing
	if err := callByName("", options, func(r *request) C.int { return C.convene_list(r.options, &listing) }); err != nil {
		return nil, nil, err
	}
	defer C.convene_listing_free(listing)
	unusable = common.Map(unsafe.Slice(listing.unusable, listing.unusable_length), func(f C.convene_unusable_file) error {
		return &Error{Code: Code(f.code), Message: C.GoString(f.message)}
	})
	return common.Map(unsafe.Slice(listing.objects, listing.objects_length), statusFromC), unusable, nil
}

// Remove ends an object of any kind at once. Its waiters, and later calls on its handles, get ErrRemoved.
func Remove(name string, options ...Option) error {
	return callByName(name, options, func(r *request) C.int { return C.convene_remove(r.name, r.options) })
}

// CollectGarbage deletes the files of expired objects, as the daemon does by itself, and returns how many.
func CollectGarbage(options ...Option) (int, error) {
	var deleted C.size_t
	err := callByName("", options, func(r *request) C.int { return C.convene_collect_garbage(r.options, &deleted) })
	return int(deleted), err
}

func callByName(name string, options []Option, function func(r *request) C.int) error {
	return withRequest(name, 0, options, func(r *request) error { return call(func() C.int { return function(r) }) })
}

func statusFromC(s C.convene_status) Status {
	var replaceWithin C.int64_t
	var vacancies C.convene_failures
	var queue C.convene_queue_status
	C.convene_status_queue(&s, &queue)
	C.convene_status_replace_within(&s, &replaceWithin)
	C.convene_status_vacancies(&s, &vacancies)
	return Status{
		Name:         C.GoString(s.name),
		Kind:         Kind(s.kind),
		Count:        int(s.count),
		Unclaimed:    int(s.unclaimed),
		Waiters:      int(s.waiters),
		Holders:      common.Map(unsafe.Slice(s.holders, s.holders_length), holderFromC),
		Failures:     failuresFromC(&s.failures),
		FailureCount: int(s.failures.count),
		Waiting:      waitersFromC(&s),
		Linger:       time.Duration(s.linger_ns),
		Missing:      stringsFromC(s.missing, s.missing_length),
		Size:         int(s.size),
		Phase:        uint64(s.phase),

		ReplaceWithin: time.Duration(replaceWithin),
		Vacancies:     failuresFromC(&vacancies),

		Ended:    int(queue.ended),
		Bytes:    int(queue.bytes),
		Attempts: int(queue.attempts),
		Closed:   queue.closed != 0,
		Next:     stringsFromC(queue.next, queue.next_length),
	}
}

func holderFromC(h C.convene_holder) Holder {
	var slots *C.int64_t
	var length C.size_t
	var id C.uint64_t
	var item *C.char
	C.convene_holder_item(&h, &id, &item)
	C.convene_holder_slots(&h, &slots, &length)
	return Holder{
		PID:     int(h.pid),
		Label:   C.GoString(h.label),
		Tasks:   int(h.tasks),
		Address: C.GoString(h.address),
		Since:   common.Time(int64(h.since)),
		Slot:    int(h.slot),
		Slots:   slotsFromC(unsafe.Slice(slots, length)),
		ItemID:  uint64(id),
		Item:    C.GoString(item),
	}
}

func waitersFromC(s *C.convene_status) (waiters []Waiter) {
	for i, w := range unsafe.Slice(s.waiting, s.waiting_length) {
		var label *C.char
		C.convene_status_waiter_label(s, C.size_t(i), &label)
		waiters = append(waiters, Waiter{
			PID: int(w.pid), Since: common.Time(int64(w.since)), Daemon: w.daemon != 0, Label: C.GoString(label),
		})
	}
	return waiters
}
