package remote

import (
	"time"

	pb "convene/v1"
)

// The figures that the clients of all languages share. ClientRule in object.proto explains each.
const (
	defaultTTL        = time.Duration(pb.ClientRule_DEFAULT_TTL_MS) * time.Millisecond
	maxTTL            = time.Duration(pb.ClientRule_MAX_TTL_MS) * time.Millisecond
	defaultRetry      = time.Duration(pb.ClientRule_DEFAULT_RETRY_MS) * time.Millisecond
	receiptLife       = time.Duration(pb.ClientRule_RECEIPT_MS) * time.Millisecond
	linkCheckTime     = time.Duration(pb.ClientRule_LINK_CHECK_MS) * time.Millisecond
	maxRetry          = time.Duration(pb.ClientRule_MAX_RETRY_MS) * time.Millisecond
	stopGap           = time.Duration(pb.ClientRule_STOP_GAP_MS) * time.Millisecond
	attemptLimit      = time.Duration(pb.ClientRule_ATTEMPT_MS) * time.Millisecond
	timeoutGrace      = time.Duration(pb.ClientRule_TIMEOUT_GRACE_MS) * time.Millisecond
	settledConnection = time.Duration(pb.ClientRule_SETTLED_CONNECTION_MS) * time.Millisecond
	storeGrace        = time.Duration(pb.ClientRule_STORE_GRACE_MS) * time.Millisecond
	renewPause        = time.Duration(pb.ClientRule_RENEW_PAUSE_MS) * time.Millisecond
	ageResolution     = time.Duration(pb.ClientRule_AGE_RESOLUTION_MS) * time.Millisecond
	maxLeasesPerRenew = int(pb.ClientRule_MAX_LEASES_PER_RENEW)
	statusBytes       = uint32(pb.ClientRule_STATUS_BYTES)
	maxMessageBytes   = int(pb.ClientRule_MAX_MESSAGE_BYTES)
)
