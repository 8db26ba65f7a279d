package remote

import (
	"strings"
	"unicode"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"convene/internal/common"
	pb "convene/v1"
)

func detailOf[Detail any](s *status.Status) *Detail {
	for _, each := range s.Details() {
		if detail, ok := each.(*Detail); ok {
			return detail
		}
	}
	return nil
}

// codeOf is 0 for a status that gRPC itself made.
func codeOf(s *status.Status) Code {
	info := detailOf[errdetails.ErrorInfo](s)
	if info.GetDomain() != "convene" {
		return 0
	}
	if info.Reason == "TIMEOUT" {
		return ErrTimedOut
	}
	for code := ErrTaskFailed; code <= ErrTimedOut; code++ {
		if strings.EqualFold(code.Error(), info.Reason) {
			return code
		}
	}
	return ErrIncompatible
}

// isAnswer is false if the call must be repeated to learn its outcome.
func isAnswer(s *status.Status) bool {
	if code := codeOf(s); code != 0 {
		return code != ErrUnavailable && code != ErrCancelled
	}
	switch s.Code() {
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded:
		return false
	case codes.Internal, codes.Unknown: // A stream that a dying daemon cuts short.
		return false
	}
	return true
}

// errorFromWire is nil for a success.
func errorFromWire(s *status.Status, subject string) error {
	message := printable(s.Message())
	switch code := codeOf(s); {
	case s.Code() == codes.OK:
		return nil
	case code == ErrTaskFailed:
		detail := detailOf[pb.TaskFailures](s)
		return &TaskFailedError{
			Message:      message,
			Failures:     common.Map(detail.GetFailures(), failureFromWire),
			FailureCount: int(detail.GetFailureCount()),
			Unclaimed:    int(detail.GetUnclaimed()),
			Missing:      detail.GetMissing(),
		}
	case code != 0:
		return &Error{Code: code, Message: message}
	case s.Code() == codes.InvalidArgument:
		return &Error{Code: ErrInvalidArgument, Message: message}
	case s.Code() == codes.Unimplemented:
		return common.Errorf(ErrIncompatible, subject, "the daemon is too old for this; upgrade convened")
	case s.Code() == codes.ResourceExhausted:
		return common.Errorf(ErrLimitReached, subject, "%s; ask for less", message)
	case s.Code() == codes.PermissionDenied || s.Code() == codes.Unauthenticated:
		return common.Errorf(ErrPermissionDenied, subject, "%s; check this client's certificate", message)
	}
	return common.Errorf(ErrUnavailable, subject, "%s; check that the address is that of convened", message)
}

// printable makes text from the network safe for a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func failureFromWire(f *pb.Failure) Failure {
	failure := Failure{PID: int(f.Pid), Label: f.Label, Reason: f.Reason, Lost: f.Lost, Address: f.Address}
	if f.Time != nil {
		failure.Time = f.Time.AsTime().Local()
	}
	return failure
}

// slotsFromWire allows for a daemon that knows only permits of one slot.
func slotsFromWire(first int64, all []int64) []int {
	if len(all) == 0 {
		return []int{int(first)}
	}
	return common.Map(all, func(slot int64) int { return int(slot) })
}

func holderFromWire(h *pb.Holder) Holder {
	since := common.Time(h.StartTime.GetSeconds())
	holder := Holder{PID: int(h.Pid), Label: h.Label, Tasks: int(h.Tasks), Address: h.Address, Since: since, Slot: -1}
	if h.Permit != nil {
		holder.Slot, holder.Slots = int(h.GetSlot()), slotsFromWire(h.GetSlot(), h.Slots)
	}
	return holder
}

func statusFromWire(o *pb.Object) Status {
	return Status{
		Name:         o.Name,
		Kind:         Kind(o.Kind),
		Count:        int(o.Count),
		Unclaimed:    int(o.Unclaimed),
		Waiters:      int(o.Waiters),
		Holders:      common.Map(o.Holders, holderFromWire),
		Failures:     common.Map(o.Failures, failureFromWire),
		FailureCount: int(o.FailureCount),
		Waiting: common.Map(o.Waiting, func(w *pb.Waiter) Waiter {
			return Waiter{PID: int(w.Pid), Since: common.Time(w.StartTime.GetSeconds()), Daemon: w.Daemon, Label: w.Label}
		}),
		Linger:  o.Linger.AsDuration(),
		Missing: o.Missing,
		Size:    int(o.Size),
		Phase:   uint64(o.Phase),

		ReplaceWithin: o.ReplaceWithin.AsDuration(),
		Vacancies:     common.Map(o.Vacancies, failureFromWire),
	}
}
