package convene

import "convene/report"

// Errors and statuses are the same for local and remote objects. Package report describes them.
type (
	Code            = report.Code
	Error           = report.Error
	TaskFailedError = report.TaskFailedError
	Kind            = report.Kind
	Status          = report.Status
	Failure         = report.Failure
	Holder          = report.Holder
	Waiter          = report.Waiter
)

// The codes, for errors.Is. Package report describes them.
const (
	ErrTaskFailed       = report.ErrTaskFailed
	ErrOwnerDied        = report.ErrOwnerDied
	ErrInvalidArgument  = report.ErrInvalidArgument
	ErrNotFound         = report.ErrNotFound
	ErrRemoved          = report.ErrRemoved
	ErrAlreadyExists    = report.ErrAlreadyExists
	ErrNegativeCount    = report.ErrNegativeCount
	ErrNothingToClaim   = report.ErrNothingToClaim
	ErrNotOwner         = report.ErrNotOwner
	ErrWrongKind        = report.ErrWrongKind
	ErrIncompatible     = report.ErrIncompatible
	ErrLeaseExpired     = report.ErrLeaseExpired
	ErrPermissionDenied = report.ErrPermissionDenied
	ErrLimitReached     = report.ErrLimitReached
	ErrNoSpace          = report.ErrNoSpace
	ErrCorrupt          = report.ErrCorrupt
	ErrUnavailable      = report.ErrUnavailable
	ErrCancelled        = report.ErrCancelled
	ErrTimedOut         = report.ErrTimedOut
	ErrClosed           = report.ErrClosed
)

// The kinds of object.
const (
	KindWaitGroup = report.KindWaitGroup
	KindCond      = report.KindCond
	KindMutex     = report.KindMutex
	KindShared    = report.KindShared
	KindBarrier   = report.KindBarrier
	KindSemaphore = report.KindSemaphore
	KindQueue     = report.KindQueue
)

// Forever is a linger or an appear timeout that never ends.
const Forever = report.Forever

// Reason returns what to give to Fail for an error: its text, or for a *TaskFailedError one line that names the cause.
func Reason(err error) string { return report.Reason(err) }
