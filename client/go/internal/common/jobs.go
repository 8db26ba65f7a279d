package common

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"convene/report"
)

// A Group is a local or a remote one. Its Wait goes through Jobs.Wait.
type Group interface {
	Wait(context.Context, ...WaitOption) error
	Failed(context.Context) (bool, error)
}

// Jobs gives the handle of a group the habits of package errgroup: a failure cancels its contexts before another job
// begins, and its reports hold the errors of its own jobs. The zero value is ready.
type Jobs struct {
	mutex    sync.Mutex
	contexts map[uint64]func(cause error) // Those of WithContext that are live, by serial number.
	errors   []report.Failure             // The first and the latest errors of jobs, with labels and reasons.

	serial  atomic.Uint64 // Of the latest context.
	live    atomic.Int32  // Contexts.
	failing atomic.Int32  // Jobs that are recording a failure, and have yet to cancel the contexts.
}

// WithContext returns a context that is cancelled by the group's first failure, or other error.
func (j *Jobs) WithContext(parent context.Context, group Group) (context.Context, context.CancelFunc) {
	ctx, cancel := withCancelCause(parent)
	j.mutex.Lock()
	if j.contexts == nil {
		j.contexts = map[uint64]func(error){}
	}
	serial := j.serial.Add(1)
	j.contexts[serial] = cancel
	j.live.Add(1)
	j.mutex.Unlock()

	go func() {
		// Only an earlier daemon ends this wait without an error. At a deadline, ctx must end by itself.
		for ; ctx.Err() == nil; Sleep(ctx, 100*time.Millisecond) {
			err := group.Wait(ctx, func(s *WaitSettings) { s.FailFast, s.UntilFailure = true, true })
			if err != nil && !errors.Is(err, report.ErrTimedOut) {
				cancel(err)
			}
		}
		j.mutex.Lock()
		defer j.mutex.Unlock()
		delete(j.contexts, serial)
		j.live.Add(-1)
	}()
	return ctx, func() { cancel(nil) }
}

// CancelIfFailed cancels the contexts now if a failure is on record, which their own waits may not yet have seen.
func (j *Jobs) CancelIfFailed(group Group) {
	if j.live.Load() == 0 {
		return
	}
	// The wait ends within a second, unless somebody has cleared the failure meanwhile.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if failed, _ := group.Failed(ctx); failed {
		_ = group.Wait(ctx, func(s *WaitSettings) { s.FailFast = true })
	}
}

// Run is the package's Run, for a job of the group. An error in ending the task has no caller to go to. The group or
// the lease is gone then, and its waiters have been told.
func (j *Jobs) Run(ctx context.Context, group Group, task Task, label string, work func(context.Context) error) {
	if j.failing.Load() > 0 {
		j.CancelIfFailed(group) // The room that this job got may be that of one that failed.
	}
	_ = Run(ctx, job{task, j, group}, func(ctx context.Context) error {
		err := work(ctx)
		if err != nil {
			j.remember(label, withCause(ctx, err))
		}
		return err
	})
}

// A job is a task whose failure cancels the contexts.
type job struct {
	Task
	jobs  *Jobs
	group Group
}

func (t job) Fail(reason string) error {
	t.jobs.failing.Add(1)
	defer t.jobs.failing.Add(-1)
	defer t.jobs.CancelIfFailed(t.group)
	return t.Task.Fail(reason)
}

func (j *Jobs) remember(label string, err error) {
	failure := report.Failure{Label: Text(label), Reason: Text(report.Reason(err)), Err: err}
	if told := (*report.TaskFailedError)(nil); errors.As(err, &told) && len(told.Failures) > 0 {
		failure.Err = told.Failures[0].Err // Reports must not nest.
	}
	const inAReport = 64
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if len(j.errors) == 2*inAReport {
		j.errors = append(j.errors[:inAReport], j.errors[inAReport+1:]...)
	}
	j.errors = append(j.errors, failure)
}

// Wait returns the result of a wait on the group. A report gets the jobs' errors, and cancels the contexts that are
// older than the wait.
func (j *Jobs) Wait(wait func() error) error {
	latest := j.serial.Load()
	err := wait()
	shared, failed := err.(*report.TaskFailedError)
	if !failed {
		return err
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	own := *shared
	own.Failures = Map(shared.Failures, j.withError)
	for serial, cancel := range j.contexts {
		if serial <= latest {
			cancel(&own)
		}
	}
	return &own
}

// Cleared adds the jobs' errors to failures that have been cleared, and forgets those errors.
func (j *Jobs) Cleared(failures []report.Failure) []report.Failure {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	failures = Map(failures, j.withError)
	j.errors = nil
	return failures
}

func (j *Jobs) withError(failure report.Failure) report.Failure {
	for _, own := range j.errors {
		if !failure.Lost && isRecordOf(failure.Label, own.Label) && isRecordOf(failure.Reason, own.Reason) {
			failure.Err = own.Err
		}
	}
	return failure
}

// isRecordOf allows for the library's cutting a long text to size.
func isRecordOf(recorded, given string) bool {
	const shortestCut = 125 // A label of 128 bytes, less a character that did not fit.
	return recorded == given || len(recorded) >= shortestCut && strings.HasPrefix(given, recorded)
}
