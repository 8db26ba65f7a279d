package remote

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"convene/internal/common"
	pb "convene/v1"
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

// ReplaceWithin keeps the place of a member of a group or barrier open for that long after it fails or dies. Waits go
// on meanwhile, and a Claim or Join under its name takes the place. If none comes, the failure counts.
func ReplaceWithin(d time.Duration) Option { return func(s *common.Settings) { s.ReplaceWithin = &d } }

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

func durationToWire(d *time.Duration) *durationpb.Duration {
	if d == nil {
		return nil
	}
	return durationpb.New(*d)
}

// requireReplacements refuses a daemon that would make the object without its ReplaceWithin. One that old does not
// know GetStore either.
func (c *Client) requireReplacements(ctx context.Context, name string, settings common.Settings) (err error) {
	if settings.ReplaceWithin != nil && *settings.ReplaceWithin != 0 {
		_, err = c.objects.GetStore(ctx, &pb.GetStoreRequest{}, policy{subject: name})
	}
	return err
}

// checkEcho is for a list in which only some daemons are that old. The others send ReplaceWithin back.
func checkEcho(name string, settings common.Settings, echo *durationpb.Duration) error {
	if settings.ReplaceWithin != nil && *settings.ReplaceWithin != 0 && echo == nil {
		return common.Errorf(ErrIncompatible, name, "the daemon is too old for ReplaceWithin; upgrade convened")
	}
	return nil
}
