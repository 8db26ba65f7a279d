// Package report holds what convene tells a program: errors and statuses.
//
// The packages convene and convene/remote both use these types and export them under the same names, so a
// program need not import this one.
package report

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// A Code says what went wrong. Test for one with errors.Is.
type Code int

// The codes, numbered as in the C API.
const (
	ErrTaskFailed       Code = iota + 1 // A group has a failure on record, or a barrier is broken.
	ErrOwnerDied                        // A mutex needs repair.
	ErrInvalidArgument                  // The message says which.
	ErrNotFound                         // There is no such object, directory or program.
	ErrRemoved                          // The object was removed while in use.
	ErrAlreadyExists                    // The name is taken.
	ErrNegativeCount                    // More units would be taken away than were added.
	ErrNothingToClaim                   // No unit of a group, or place in a barrier, is left for this caller.
	ErrNotOwner                         // The caller does not hold the lock, or has left the barrier.
	ErrWrongKind                        // The object is of another kind or size.
	ErrIncompatible                     // The object or call needs a later version of convene.
	ErrLeaseExpired                     // A remote holder was counted as dead.
	ErrPermissionDenied                 // A file, directory or socket may not be used.
	ErrLimitReached                     // A limit of convene or of the system.
	ErrNoSpace                          // The tmpfs is full.
	ErrCorrupt                          // The object's file is damaged.
	ErrUnavailable                      // No daemon answers, or the system cannot do what convene needs.
	ErrCancelled                        // The context was cancelled. Also matches context.Canceled.
	ErrTimedOut                         // The context's deadline passed. Also matches context.DeadlineExceeded.
	ErrClosed                           // A queue takes no more items, or has no more to give.
)

var codeNames = [...]string{
	"task_failed", "owner_died", "invalid_argument", "not_found", "removed", "already_exists", "negative_count",
	"nothing_to_claim", "not_owner", "wrong_kind", "incompatible", "lease_expired", "permission_denied",
	"limit_reached", "no_space", "corrupt", "unavailable", "cancelled", "timed_out", "closed",
}

// Error returns the code's name, such as "not_found".
func (c Code) Error() string {
	if c < 1 || int(c) > len(codeNames) {
		return fmt.Sprintf("code %d", int(c))
	}
	return codeNames[c-1]
}

// An Error is any error of convene.
type Error struct {
	Code Code
	// Message names the object, the cause and the cure. It is safe for a terminal or log.
	Message string
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the Code.
func (e *Error) Unwrap() error { return e.Code }

// Is matches the errors of package context.
func (e *Error) Is(target error) bool {
	return e.Code == ErrCancelled && target == context.Canceled ||
		e.Code == ErrTimedOut && target == context.DeadlineExceeded
}

// A TaskFailedError ends a wait on a group with a failure on record, or on a broken barrier. Get it with
// errors.As.
type TaskFailedError struct {
	Message      string
	Failures     []Failure // At most 64, oldest first. Tasks that only stopped because of another come last.
	FailureCount int       // Also counts those beyond the 64.
	Unclaimed    int       // Units that had not been claimed: work that never ran.
	Missing      []string  // The expected members among those.
}

func (e *TaskFailedError) Error() string { return e.Message }

// Unwrap returns an *Error with the code ErrTaskFailed.
func (e *TaskFailedError) Unwrap() error { return &Error{ErrTaskFailed, e.Message} }

// Is matches the Err of each failure, but not for a Code: the wait's own code is ErrTaskFailed.
func (e *TaskFailedError) Is(target error) bool {
	_, isCode := target.(Code)
	return !isCode && e.anyErr(func(err error) bool { return errors.Is(err, target) })
}

// As finds the Err of a failure, but for the types of this package, which describe the wait.
func (e *TaskFailedError) As(target any) bool {
	switch target.(type) {
	case **Error, *Code:
		return false
	}
	return e.anyErr(func(err error) bool { return errors.As(err, target) })
}

func (e *TaskFailedError) anyErr(matches func(error) bool) bool {
	for _, failure := range e.Failures {
		if failure.Err != nil && matches(failure.Err) {
			return true
		}
	}
	return false
}

// Reason returns what to give to Fail for an error. If the error wraps a *TaskFailedError, that is one line that
// names the cause, and reports list the task after that cause. Otherwise it is the error's text.
func Reason(err error) string {
	const prefix = "stopped because "
	var told *TaskFailedError
	switch {
	case !errors.As(err, &told) || len(told.Failures) == 0:
		return fmt.Sprint(err)
	case strings.HasPrefix(told.Failures[0].Reason, prefix):
		return told.Failures[0].Reason
	default:
		return prefix + told.Failures[0].String()
	}
}
