// Package convene is sync's WaitGroup, Mutex and Cond, with a Barrier, a Semaphore and shared values, between the
// processes of one Linux host. Kill any process at any instruction: nobody hangs on what it held, nobody is told
// that lost work succeeded, and the report says who died.
//
// It needs no daemon. It calls libconvene through cgo, and finds it with pkg-config. Package convene/remote reaches
// other hosts, in pure Go.
//
// # Opening and closing
//
// Objects have names, and programs in any language may share them. Every kind has the same three functions:
//
//   - Create makes the object, or returns ErrAlreadyExists. An empty name picks a new one.
//   - Open joins it, or returns ErrNotFound once the AppearTimeout has passed.
//   - OpenOrCreate does whichever applies.
//
// Close a handle when you no longer need it. The garbage collector ends nothing: a handle, task, permit or lock
// that you drop stays with the process until that exits.
//
// # Waiting
//
// Every wait takes a context. When that ends, the error matches context.Canceled or context.DeadlineExceeded, and at
// a deadline its message says who is missing. A blocked goroutine holds no thread, but that one at a time may
// spend the first 50 µs of ArriveAndWait on its own.
//
// Handles, tasks and permits are safe for concurrent use.
package convene
