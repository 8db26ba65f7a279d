package convene

// #include <convene/convene.h>
import "C"

import (
	"context"
	"sync/atomic"
	"unsafe"

	"convene/internal/common"
)

// A Queue passes items of bytes, in order, between any number of processes. Every item that was put ends exactly once,
// as done or failed, whoever is killed. Its work may begin more than once.
type Queue struct{ handle }

var queueKind = kindOfHandle{KindQueue, func(p unsafe.Pointer) { C.convene_queue_close((*C.convene_queue)(p)) }}

// CreateQueue makes a queue. See Capacity and Attempts.
func CreateQueue(name string, options ...Option) (*Queue, error) {
	return open[Queue](queueKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_queue_create(r.name, r.options, (**C.convene_queue)(place))
	})
}

// OpenOrCreateQueue makes a queue unless it exists. It stays until it is removed.
func OpenOrCreateQueue(name string, options ...Option) (*Queue, error) {
	return open[Queue](queueKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_queue_open_or_create(r.name, r.options, (**C.convene_queue)(place))
	})
}

// OpenQueue opens a queue that exists.
func OpenQueue(ctx context.Context, name string, options ...Option) (*Queue, error) {
	return awaitName[Queue](ctx, queueKind, name, options, func(r *request, place unsafe.Pointer) C.int {
		return C.convene_queue_open(r.name, r.options, (**C.convene_queue)(place))
	})
}

func (q *Queue) c() *C.convene_queue { return (*C.convene_queue)(q.pointer) }

// Put waits for room, and happens whole or not at all. After CloseWrite it is ErrClosed.
func (q *Queue) Put(ctx context.Context, data []byte) error { return q.take(ctx, q.putting(data)).err }

// TryPut puts only if there is room.
func (q *Queue) TryPut(data []byte) (ok bool, err error) {
	return common.Tried(q.tryTake(q.putting(data)).err)
}

func (q *Queue) putting(data []byte) taking {
	var start unsafe.Pointer
	if len(data) > 0 {
		start = unsafe.Pointer(&data[0])
	}
	return taking{
		try: func() (outcome, C.int) {
			return outcome{}, C.convene_queue_put(q.c(), start, C.size_t(len(data)), onlyTry)
		},
		begin: func(w *wait) C.int {
			return C.convene_poller_put(w.poller, q.c(), start, C.size_t(len(data)), w.how, w.callback, nil, w.number)
		},
		unordered: true,
	}
}

// CloseWrite refuses further puts, in every process. Close only lets go of this handle.
func (q *Queue) CloseWrite() error {
	return q.call(func() C.int { return C.convene_queue_close_write(q.c()) })
}

// Take waits for an item. It is ErrClosed once the queue is closed, and nothing waits or is taken. The label names the
// holder in reports.
func (q *Queue) Take(ctx context.Context, label string) (*Item, error) {
	return itemOf(q.take(ctx, q.taking(label, nil)))
}

// TakeWithPeers is Take, but returns a *TaskFailedError if there is no item and peers has a failure on record. So a
// consumer learns that its producer has died.
func (q *Queue) TakeWithPeers(ctx context.Context, label string, peers *WaitGroup) (*Item, error) {
	if peers == nil {
		return nil, common.Errorf(ErrInvalidArgument, q.name, "the peers are nil; pass a group, or call Take")
	}
	if err := peers.enter(); err != nil {
		return nil, err
	}
	defer peers.leave()
	return itemOf(q.take(ctx, q.taking(label, peers.c())))
}

// TryTake takes an item only if one waits.
func (q *Queue) TryTake(label string) (item *Item, ok bool, err error) {
	return tried(itemOf(q.tryTake(q.taking(label, nil))))
}

func (q *Queue) taking(label string, peers *C.convene_group) taking {
	return taking{
		try: func() (outcome, C.int) {
			var item *C.convene_item
			code := C.convene_queue_take(q.c(), textToC(label), onlyTry, &item)
			return outcome{item: item}, code
		},
		begin: func(w *wait) C.int {
			w.how.peers = peers
			return C.convene_poller_take(w.poller, q.c(), textToC(label), w.how, w.callback, nil, w.number)
		},
		unordered: true,
	}
}

// Wait waits until every item has ended. It returns a *TaskFailedError if any has ever failed. It takes FailFast.
func (q *Queue) Wait(ctx context.Context, options ...WaitOption) error {
	if err := q.enter(); err != nil {
		return err
	}
	defer q.leave()
	return await(ctx, q.name, func(w *wait) C.int {
		w.how.fail_fast = boolToC(common.ApplyWait(options).FailFast)
		return C.convene_poller_wait_queue(w.poller, q.c(), w.how, w.callback, nil, w.number)
	}).err
}

// An Item was taken from a Queue. If its process dies, exits or execs before it has ended, it goes back to the front.
// Only the first call of Done, Fail or Retry counts.
type Item struct {
	Data    []byte // A copy, which stays good after the item's end.
	ID      uint64 // From 1, in the order of the puts.
	Attempt int    // From 1: how often it has been taken.

	pointer unsafe.Pointer // Atomic. Nil once the item has ended.
}

func itemOf(taken outcome) (*Item, error) {
	if taken.err != nil {
		return nil, taken.err
	}
	var view C.convene_item_view
	C.convene_item_read(taken.item, &view)
	data := append([]byte{}, unsafe.Slice((*byte)(view.data), view.length)...)
	return &Item{data, uint64(view.id), int(view.attempt), unsafe.Pointer(taken.item)}, nil
}

// Done ends the item as a success.
func (i *Item) Done() error {
	return i.end(func(item *C.convene_item) C.int { return C.convene_item_done(item) })
}

// Fail ends the item for good, and records a failure with that reason.
func (i *Item) Fail(reason string) error {
	return i.end(func(item *C.convene_item) C.int { return C.convene_item_fail(item, textToC(reason)) })
}

// Retry gives the item back to the front. That is no death, so it does not count against Attempts.
func (i *Item) Retry() error {
	return i.end(func(item *C.convene_item) C.int { return C.convene_item_retry(item) })
}

func (i *Item) end(function func(*C.convene_item) C.int) error {
	item := (*C.convene_item)(atomic.SwapPointer(&i.pointer, nil))
	if item == nil {
		return nil
	}
	return call(func() C.int { return function(item) })
}
