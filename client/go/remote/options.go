package remote

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"convene/internal/common"
)

// An Option says how a new object is made, or how long to wait for one.
type Option = common.Option

// Count gives a new group that many unclaimed units, before its name appears.
func Count(units int) Option { return func(s *common.Settings) { s.Count = units } }

// Members names whom a new group or barrier expects, so that reports can say who never came.
func Members(names ...string) Option { return func(s *common.Settings) { s.Members = names } }

// Limit lets at most that many tasks of a group run at once, on all hosts together.
func Limit(tasks int) Option { return func(s *common.Settings) { s.Limit = &tasks } }

// Linger says how long a new object outlives its last call, blocked wait, lease or local handle. The default is 24
// hours.
func Linger(d time.Duration) Option { return func(s *common.Settings) { s.Linger = &d } }

// AppearTimeout says how long Open waits for a missing name, and for a daemon that is not up yet.
func AppearTimeout(d time.Duration) Option { return func(s *common.Settings) { s.AppearTimeout = d } }

// A WaitOption changes how a wait on a group treats failures.
type WaitOption = common.WaitOption

// FailFast ends the wait at the first failure, while other tasks still run.
func FailFast() WaitOption { return func(s *common.WaitSettings) { s.FailFast = true } }

// KeepGoing never gives up on unclaimed units.
func KeepGoing() WaitOption { return func(s *common.WaitSettings) { s.KeepGoing = true } }

func apply(name string, kind Kind, options []Option) (common.Settings, error) {
	settings, err := common.Apply(name, kind, options)
	if err == nil && settings.Directory != "" {
		err = common.Errorf(ErrInvalidArgument, name, "a remote object is in its daemon's directory; set Config.Address")
	}
	return settings, err
}

// applyToNew is apply for a call that may make the object. Only Create may leave the name to the daemon.
func applyToNew(name string, kind Kind, mayExist bool, options []Option) (common.Settings, error) {
	if name == "" && mayExist {
		return common.Settings{}, common.Errorf(ErrInvalidArgument, "", "the name is empty; give one, or use Create")
	}
	return apply(name, kind, options)
}

func lingerToWire(settings common.Settings) *durationpb.Duration {
	if settings.Linger == nil {
		return nil
	}
	return durationpb.New(*settings.Linger)
}
