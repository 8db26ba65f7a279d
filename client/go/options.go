package convene

// #include <convene/convene.h>
import "C"

import (
	"time"
	"unsafe"

	"convene/internal/common"
)

// An Option says where an object is, or how a new one is made.
type Option = common.Option

// Directory says where the objects live, on a tmpfs. The default is $CONVENE_DIR, else /dev/shm/convene-UID.
func Directory(path string) Option { return func(s *common.Settings) { s.Directory = path } }

// Count gives a new group that many unclaimed units, before its name appears.
func Count(units int) Option { return func(s *common.Settings) { s.Count = units } }

// Members names whom a new group or barrier expects, so that reports can say who never came. Only a task or member
// with that label takes a name's place.
func Members(names ...string) Option { return func(s *common.Settings) { s.Members = names } }

// Limit lets at most that many tasks of a group run at once, in all processes together, as errgroup's SetLimit
// does. Opening a group that has another limit is ErrWrongKind.
func Limit(tasks int) Option { return func(s *common.Settings) { s.Limit = &tasks } }

// Linger says how long a new object outlives its last user. The default is not at all for Create. For OpenOrCreate
// it is 24 hours for a group, not at all for a barrier, and Forever for the other kinds.
func Linger(d time.Duration) Option { return func(s *common.Settings) { s.Linger = &d } }

// AppearTimeout says how long Open waits for a missing name.
func AppearTimeout(d time.Duration) Option { return func(s *common.Settings) { s.AppearTimeout = d } }

// ReplaceWithin keeps the place of a member of a group or barrier open for that long after it fails or dies, while
// waits go on. Opening an object that has another time is ErrWrongKind.
func ReplaceWithin(d time.Duration) Option { return func(s *common.Settings) { s.ReplaceWithin = &d } }

// Capacity says how many bytes a queue's items may have together. The default is 16 MiB. Opening a queue that has
// another is ErrWrongKind.
func Capacity(bytes int) Option { return func(s *common.Settings) { s.Capacity = &bytes } }

// Attempts says after how many deaths of its holders a queue's item fails. The default is 3. Opening a queue that has
// another number is ErrWrongKind.
func Attempts(deaths int) Option { return func(s *common.Settings) { s.Attempts = &deaths } }

// A WaitOption changes how a wait on a group treats failures.
type WaitOption = common.WaitOption

// FailFast ends the wait at the first failure, while other tasks still run.
func FailFast() WaitOption { return func(s *common.WaitSettings) { s.FailFast = true } }

// KeepGoing never gives up on unclaimed units.
func KeepGoing() WaitOption { return func(s *common.WaitSettings) { s.KeepGoing = true } }

// A request holds the arguments of a call that finds an object by name, in the form that C takes.
type request struct {
	common.Settings
	name    *C.char
	members **C.char // Nil for none.
	options *C.convene_options
}

// withRequest runs use with arguments that last until it returns.
func withRequest(name string, kind Kind, options []Option, use func(r *request) error) error {
	settings, err := common.Apply(name, kind, options)
	if err != nil {
		return err
	}
	var memory arena
	defer memory.free()
	r := request{Settings: settings, name: memory.string(name), options: &C.convene_options{
		size:      C.size_t(unsafe.Sizeof(C.convene_options{})),
		directory: memory.string(settings.Directory),
		linger_ns: C.CONVENE_DEFAULT_LINGER,
		limit:     C.int64_t(settings.LimitOrZero()),
	}}
	if settings.Linger != nil {
		r.options.linger_ns = C.int64_t(*settings.Linger)
	}
	if settings.ReplaceWithin != nil {
		r.options.replace_within_ns = C.int64_t(*settings.ReplaceWithin)
	}
	if settings.Capacity != nil {
		r.options.capacity = C.int64_t(*settings.Capacity)
	}
	if settings.Attempts != nil {
		r.options.attempts = C.int64_t(*settings.Attempts)
	}
	if len(settings.Members) > 0 {
		r.members = memory.strings(settings.Members)
	}
	if memory.err != nil {
		return memory.err
	}
	return use(&r)
}
