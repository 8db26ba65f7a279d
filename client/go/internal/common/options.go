package common

import (
	"time"

	"convene/report"
)

// Settings is what a list of options comes to.
type Settings struct {
	Directory     string
	Count         int
	Members       []string
	Limit         *int
	Linger        *time.Duration
	AppearTimeout time.Duration
	ReplaceWithin *time.Duration
	Capacity      *int
	Attempts      *int
}

// An Option changes the Settings.
type Option func(*Settings)

// Apply returns the settings for an object of that kind, and refuses options that it cannot have. A kind of 0
// stands for a call that opens no object.
func Apply(name string, kind report.Kind, options []Option) (Settings, error) {
	s := collect(options)
	problem := ""
	switch {
	case kind != report.KindWaitGroup && (s.Count != 0 || s.Limit != nil):
		problem = "only a WaitGroup has a count or a limit; leave that option out"
	case kind != report.KindWaitGroup && kind != report.KindBarrier && len(s.Members) > 0:
		problem = "only a WaitGroup or a Barrier has members; leave that option out"
	case kind != report.KindWaitGroup && kind != report.KindBarrier && s.ReplaceWithin != nil:
		problem = "only a WaitGroup or a Barrier has members to replace; leave that option out"
	case kind != report.KindQueue && (s.Capacity != nil || s.Attempts != nil):
		problem = "only a Queue has a capacity and attempts; leave those options out"
	case s.Capacity != nil && *s.Capacity < 1 || s.Attempts != nil && *s.Attempts < 1:
		problem = "the capacity or the attempts are less than 1; leave that option out for the default"
	case s.Limit != nil && *s.Limit < 1:
		problem = "the limit is less than 1; leave that option out for no limit"
	case s.AppearTimeout < 0 || s.Linger != nil && *s.Linger < 0 || s.ReplaceWithin != nil && *s.ReplaceWithin < 0:
		problem = "a duration is negative; give zero or more, or Forever"
	default:
		return s, nil
	}
	return s, Errorf(report.ErrInvalidArgument, name, "%s", problem)
}

// LimitOrZero returns the limit as the C and gRPC APIs take it.
func (s Settings) LimitOrZero() int64 {
	if s.Limit == nil {
		return 0
	}
	return int64(*s.Limit)
}

// CheckParties refuses a barrier's size that contradicts its members.
func (s Settings) CheckParties(name string, parties int) error {
	if len(s.Members) == 0 || parties == 0 || parties == len(s.Members) {
		return nil
	}
	return Errorf(report.ErrInvalidArgument, name, "%d parties cannot have %d names; name all of them, or none",
		parties, len(s.Members))
}

// OnceMember is the only member of the group behind Once. Whoever claims it runs the function.
const OnceMember = "once"

// OnceOptions returns the options of that group, which is the same in every language. The caller's may change its
// directory and linger.
func OnceOptions(given []Option) []Option {
	limit, forever := 1, report.Forever
	options := append([]Option{func(s *Settings) { s.Linger = &forever }}, given...)
	return append(options, func(s *Settings) {
		s.Count, s.Members, s.Limit, s.ReplaceWithin = 0, []string{OnceMember}, &limit, &forever
	})
}

// WaitSettings is what the options of a wait on a group come to.
type WaitSettings struct{ FailFast, KeepGoing, UntilFailure bool }

// A WaitOption changes the WaitSettings.
type WaitOption func(*WaitSettings)

// ApplyWait returns the settings of a wait.
func ApplyWait(options []WaitOption) WaitSettings { return collect(options) }

func collect[S any, O ~func(*S)](options []O) S {
	var settings S
	for _, option := range options {
		if option != nil {
			option(&settings)
		}
	}
	return settings
}
